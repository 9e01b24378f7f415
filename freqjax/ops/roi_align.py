"""RoIAlign (He et al., ICCV 2017), exact for boxes of any size, with static shapes.

Pooling is linear and separable: out = Wy X Wx^T over the pixels under a box. Those pixels are cut
into square tiles, and the tiles of an image's boxes form one list. A loop takes a chunk of the list
at a time: one gather of channel rows, then two matmuls. So the work follows the boxes' total area,
and the memory is that of a chunk.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError
from freqjax.ops.maps import on_any_mesh, widen
from freqjax.ops.roi_bins import Bins

_TILE = 16
_CHUNK = {"cpu": 8, "default": 256}  # Tiles of each image in a pass: a cache's worth, or many.
_CANONICAL_SIDE, _CANONICAL_STRIDE = 224, 16


def roi_align(
    features: jax.Array,
    boxes: jax.Array,
    *,
    output_size: int,
    spatial_scale: float,
    sampling_ratio: int = 0,
) -> jax.Array:
    """Averages bilinear samples in each bin of each box, as torchvision's `aligned=True` does.

    Args:
        features: [B, H, W, C].
        boxes: [B, N, 4] as (x0, y0, x1, y1), in image pixels. They get no gradient.
        output_size: The bins P along each side.
        spatial_scale: Cells of `features` for each image pixel, as in 1/16.
        sampling_ratio: Samples along each side of a bin; 0 for its size in cells, rounded up.

    Returns:
        [B, N, P, P, C] in the dtype of `features`.
    """
    if not spatial_scale > 0:
        raise InputError(f"spatial_scale must be positive, got {spatial_scale}.")
    return pyramid_roi_align(
        [features],
        boxes,
        output_size=output_size,
        strides=[1 / spatial_scale],
        sampling_ratio=sampling_ratio,
    )


def pyramid_roi_align(
    levels: Sequence[jax.Array],
    boxes: jax.Array,
    *,
    output_size: int,
    strides: Sequence[float],
    sampling_ratio: int = 0,
) -> jax.Array:
    """`roi_align` of each box on the one of `levels` that suits its size; see `assign_levels`."""
    shapes = [list(level.shape) for level in levels]
    if (
        not 0 < len(levels) == len(strides)
        or any(
            len(shape) != 4 or shape[::3] != shapes[0][::3] or 0 in shape[1:3] for shape in shapes
        )
        or not jnp.issubdtype(levels[0].dtype, jnp.floating)
        or boxes.ndim != 3
        or boxes.shape[::2] != (shapes[0][0], 4)
    ):
        raise InputError(
            f"RoIAlign needs a floating map [B, H, W, C] for each of {len(strides)} strides, and "
            f"boxes [B, N, 4]; got {shapes} and {list(boxes.shape)}."
        )
    if output_size < 1 or sampling_ratio < 0:
        raise InputError(
            f"output_size must be at least 1 and sampling_ratio at least 0; got {output_size} and "
            f"{sampling_ratio}."
        )
    return _align(
        boxes, list(levels), strides=tuple(strides), bins=output_size, ratio=sampling_ratio
    )


def assign_levels(boxes: jax.Array, strides: Sequence[float]) -> jax.Array:
    """The index into rising `strides` for boxes [..., 4]: stride 16 from 224² up to 448²."""
    areas = jnp.prod(boxes[..., 2:] - boxes[..., :2], axis=-1)
    least = (np.array(strides[1:], np.float32) * _CANONICAL_SIDE / _CANONICAL_STRIDE) ** 2
    return (areas[..., None] >= least).sum(axis=-1, dtype=jnp.int32)


def stack_levels(levels: Sequence[jax.Array]) -> jax.Array:
    """Maps [B, H, W, C] -> all their cells as rows [B, sum of H * W, C]."""
    return jnp.concatenate([jax.lax.collapse(level, 1, 3) for level in levels], axis=1)


class _Regions(NamedTuple):
    """For each box: its two axes, and the row at which its level begins."""

    vertical: Bins
    horizontal: Bins
    offset: jax.Array


class _Tiles(NamedTuple):
    """M tiles: each one's box [M], its rows [M, T*T], and the weights [M, P, T] of its axes."""

    boxes: jax.Array
    rows: jax.Array
    down: jax.Array
    across: jax.Array


@on_any_mesh
@functools.partial(jax.jit, static_argnames=("strides", "bins", "ratio"))
def _align(
    boxes: jax.Array, levels: list[jax.Array], *, strides: tuple[float, ...], bins: int, ratio: int
) -> jax.Array:
    shape = (*boxes.shape[:2], bins, bins, levels[0].shape[-1])
    if 0 in shape:
        return jnp.zeros(shape, levels[0].dtype)
    boxes = jax.lax.stop_gradient(widen(boxes))
    level = assign_levels(boxes, strides)
    sizes = np.array([x.shape[1:3] for x in levels], np.int32)
    heights, widths = (jnp.asarray(side)[level] for side in sizes.T)
    offsets = np.cumsum(sizes.prod(axis=1)) - sizes.prod(axis=1)
    scales = jnp.asarray(1 / np.array(strides), boxes.dtype)[level]
    x0, y0, x1, y1 = (side * scales - 0.5 for side in jnp.unstack(boxes, axis=-1))
    regions = _Regions(
        Bins(y0, (y1 - y0) / bins, heights),
        Bins(x0, (x1 - x0) / bins, widths),
        jnp.asarray(offsets, jnp.int32)[level],
    )
    table = stack_levels(levels)
    return _pool(table, regions, bins, ratio, table.shape[1]).reshape(shape)


def _over_tiles(
    add: Callable[[jax.Array, jax.Array, _Tiles], jax.Array],
    total: jax.Array,
    source: jax.Array,
    regions: _Regions,
    bins: int,
    ratio: int,
) -> jax.Array:
    """Runs `total = add(total, source, tiles)` for each image, on each chunk of its tiles."""
    down, across = (-(-axis.count_slots(bins, ratio) // _TILE) for axis in regions[:2])
    ends = jnp.cumsum(down * across, axis=1)

    @functools.partial(jax.vmap, in_axes=(None, 0, 0, 0))
    def describe(
        numbers: jax.Array, regions: _Regions, ends: jax.Array, across: jax.Array
    ) -> _Tiles:
        boxes = jnp.minimum(
            jnp.searchsorted(ends, numbers, "right", method="scan_unrolled"), len(ends) - 1
        )
        vertical, horizontal, offset = jax.tree.map(lambda field: field[boxes], regions)
        # Numbers past the list's end fall below the last box, where all weights are zero.
        line, column = jnp.divmod(numbers - jnp.pad(ends, (1, 0))[boxes], across[boxes])
        slots = jnp.arange(_TILE, dtype=jnp.int32)
        ys, y_weights = vertical.read(line[:, None] * _TILE + slots, bins, ratio)
        xs, x_weights = horizontal.read(column[:, None] * _TILE + slots, bins, ratio)
        rows = (offset[:, None] + ys * horizontal.length[:, None])[:, :, None] + xs[:, None]
        return _Tiles(boxes, rows.reshape(len(boxes), -1), y_weights, x_weights)

    def in_chunks(size: int) -> Callable[[jax.Array], jax.Array]:
        def add_chunk(number: jax.Array, total: jax.Array) -> jax.Array:
            numbers = number * size + jnp.arange(size, dtype=jnp.int32)
            return jax.vmap(add)(total, source, describe(numbers, regions, ends, across))

        return lambda total: jax.lax.fori_loop(0, -(-ends.max() // size), add_chunk, total)

    return jax.lax.platform_dependent(total, **{key: in_chunks(n) for key, n in _CHUNK.items()})


def _transform(down: jax.Array, across: jax.Array, values: jax.Array) -> jax.Array:
    """Applies [M, O, I] along each axis of squares [M, I*I, C]: [M, O*O, C], at least float32."""
    count, outputs, inputs = down.shape
    down, across = down.astype(values.dtype), across.astype(values.dtype)
    lines = jnp.matmul(down, values.reshape(count, inputs, -1), precision="highest")
    squares = jnp.matmul(
        jnp.broadcast_to(across[:, None], (count, outputs, outputs, inputs)),  # No transposes.
        lines.reshape(count, outputs, inputs, -1),
        precision="highest",
        preferred_element_type=jnp.promote_types(values.dtype, jnp.float32),
    )
    return squares.reshape(count, outputs**2, -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _pool(table: jax.Array, regions: _Regions, bins: int, ratio: int, cells: int) -> jax.Array:
    """Rows [B, cells, C] -> [B, N, P*P, C]."""

    def add(total: jax.Array, table: jax.Array, tiles: _Tiles) -> jax.Array:
        values = table.at[tiles.rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        pooled = _transform(tiles.down, tiles.across, values)
        return total.at[tiles.boxes].add(pooled, mode="promise_in_bounds")

    zeros = widen(jnp.zeros_like(table, shape=(*regions.offset.shape, bins**2, table.shape[-1])))
    return _over_tiles(add, zeros, table, regions, bins, ratio).astype(table.dtype)


def _forward(
    table: jax.Array, regions: _Regions, bins: int, ratio: int, cells: int
) -> tuple[jax.Array, _Regions]:
    return _pool(table, regions, bins, ratio, cells), regions


def _backward(
    bins: int, ratio: int, cells: int, regions: _Regions, cotangent: jax.Array
) -> tuple[jax.Array, None]:
    def add(total: jax.Array, cotangent: jax.Array, tiles: _Tiles) -> jax.Array:
        spread = _transform(tiles.down.mT, tiles.across.mT, cotangent[tiles.boxes])
        return total.at[tiles.rows].add(spread, mode="promise_in_bounds")

    zeros = widen(jnp.zeros_like(cotangent, shape=(len(cotangent), cells, cotangent.shape[-1])))
    return _over_tiles(add, zeros, cotangent, regions, bins, ratio).astype(cotangent.dtype), None


_pool.defvjp(_forward, _backward)
