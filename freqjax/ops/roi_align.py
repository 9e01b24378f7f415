"""RoIAlign (He et al., ICCV 2017), exact for boxes of any size, with static shapes.

Pooling is linear and separable: out = Wy X Wx^T over the pixels under a box. Those pixels are cut
into square tiles, and the tiles of an image's boxes form one list. A loop takes a chunk of the list
at a time: one gather of channel rows, then two matmuls. So the work follows the boxes' total area,
and the memory is that of a chunk. Several sets of boxes can share the loop and its gradient.
"""

import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError
from freqjax.ops.maps import on_any_mesh, widen
from freqjax.ops.multilinear import contract
from freqjax.ops.roi_bins import Bins
from freqjax.ops.roi_tiles import Regions, Tiles, over_tiles
from freqjax.ops.xla import widening_einsum

_CANONICAL_SIDE, _CANONICAL_STRIDE = 224, 16

BySize = dict[int, jax.Array]  # An array for each output size P.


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
    return align_together(levels, {output_size: boxes}, strides, sampling_ratio)[output_size]


def align_together(
    levels: Sequence[jax.Array],
    boxes: Mapping[int, jax.Array],
    strides: Sequence[float],
    sampling_ratio: int,
) -> dict[int, jax.Array]:
    """`pyramid_roi_align` of the `boxes` of each output size, in one loop."""
    for output_size, own in boxes.items():
        _check(levels, own, output_size, strides, sampling_ratio)
    return _align(list(levels), dict(boxes), strides=tuple(strides), ratio=sampling_ratio)


def _check(
    levels: Sequence[jax.Array],
    boxes: jax.Array,
    output_size: int,
    strides: Sequence[float],
    sampling_ratio: int,
) -> None:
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


def assign_levels(boxes: jax.Array, strides: Sequence[float]) -> jax.Array:
    """The index into rising `strides` for boxes [..., 4]: stride 16 from 224² up to 448²."""
    areas = jnp.prod(boxes[..., 2:] - boxes[..., :2], axis=-1)
    least = (np.array(strides[1:], np.float32) * _CANONICAL_SIDE / _CANONICAL_STRIDE) ** 2
    return (areas[..., None] >= np.expand_dims(least, tuple(range(areas.ndim)))).sum(
        axis=-1, dtype=jnp.int32
    )


def stack_levels(levels: Sequence[jax.Array]) -> jax.Array:
    """Maps [B, H, W, C] -> all their cells as rows [B, sum of H * W, C]."""
    return jnp.concatenate([jax.lax.collapse(level, 1, 3) for level in levels], axis=1)


@functools.partial(jax.jit, static_argnames=("strides", "ratio"))
def _align(
    levels: list[jax.Array], boxes: BySize, *, strides: tuple[float, ...], ratio: int
) -> BySize:
    @on_any_mesh
    def align(_: jax.Array, levels: list[jax.Array], boxes: BySize) -> BySize:
        table, channels = stack_levels(levels), levels[0].shape[-1]
        shapes = {bins: (*own.shape[:2], bins, bins, channels) for bins, own in boxes.items()}
        regions = {
            bins: _locate(own, bins, levels, strides)
            for bins, own in boxes.items()
            if 0 not in shapes[bins]
        }
        contractions = (
            functools.partial(_pool, ratio=ratio),
            functools.partial(_pool_gradient, ratio=ratio, cells=table.shape[1]),
        )
        pooled = contract(contractions, None, table, fixed=(regions,)) if regions else {}
        return {
            bins: pooled[bins].reshape(shape) if bins in pooled else jnp.zeros(shape, table.dtype)
            for bins, shape in shapes.items()
        }

    return align(boxes[min(boxes)], levels, boxes)  # The results are sharded as the boxes are.


def _locate(
    boxes: jax.Array, bins: int, levels: Sequence[jax.Array], strides: Sequence[float]
) -> Regions:
    boxes = jax.lax.stop_gradient(widen(boxes))
    level = assign_levels(boxes, strides)
    sizes = np.array([x.shape[1:3] for x in levels], np.int32)
    heights, widths = (jnp.asarray(side)[level] for side in sizes.T)
    offsets = np.cumsum(sizes.prod(axis=1)) - sizes.prod(axis=1)
    scales = jnp.asarray(1 / np.array(strides), boxes.dtype)[level]
    x0, y0, x1, y1 = (side * scales - 0.5 for side in jnp.unstack(boxes, axis=-1))
    return Regions(
        Bins(y0, (y1 - y0) / bins, heights),
        Bins(x0, (x1 - x0) / bins, widths),
        jnp.asarray(offsets, jnp.int32)[level],
    )


def _transform(down: jax.Array, across: jax.Array, values: jax.Array) -> jax.Array:
    """Applies [M, O, I] along each axis of squares [M, I*I, C]: [M, O*O, C], at least float32."""
    count, outputs, inputs = down.shape
    down, across = down.astype(values.dtype), across.astype(values.dtype)
    lines = jnp.matmul(down, values.reshape(count, inputs, -1), precision="highest")
    squares = widening_einsum(
        "mpqi,mpic->mpqc",
        jnp.broadcast_to(across[:, None], (count, outputs, outputs, inputs)),  # No transposes.
        lines.reshape(count, outputs, inputs, -1),
        "highest",
    )
    return squares.reshape(count, outputs**2, -1)


def _pool(table: jax.Array, regions: dict[int, Regions], ratio: int) -> BySize:
    """Rows [B, cells, C] -> [B, N, P*P, C] for each P."""

    @jax.vmap
    def gather(total: jax.Array, table: jax.Array, tiles: Tiles) -> jax.Array:
        values = table.at[tiles.rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        pooled = _transform(tiles.down, tiles.across, values)
        boxes = jnp.where(tiles.weighted().any(axis=1), tiles.boxes, len(total))
        return total.at[boxes].add(pooled, mode="drop")

    def add(totals: BySize, bins: int, tiles: Tiles) -> BySize:
        return totals | {bins: gather(totals[bins], table, tiles)}

    zeros = {
        bins: widen(jnp.zeros_like(table, shape=(*own.offset.shape, bins**2, table.shape[-1])))
        for bins, own in regions.items()
    }
    return jax.tree.map(lambda x: x.astype(table.dtype), over_tiles(add, zeros, regions, ratio))


def _pool_gradient(
    cotangents: BySize, regions: dict[int, Regions], ratio: int, cells: int
) -> jax.Array:
    """The transpose of `_pool`."""

    @jax.vmap
    def scatter(total: jax.Array, cotangent: jax.Array, tiles: Tiles) -> jax.Array:
        spread = _transform(tiles.down.mT, tiles.across.mT, cotangent[tiles.boxes])
        return total.at[jnp.where(tiles.weighted(), tiles.rows, cells)].add(spread, mode="drop")

    def add(total: jax.Array, bins: int, tiles: Tiles) -> jax.Array:
        return scatter(total, cotangents[bins], tiles)

    like = cotangents[min(cotangents)]
    zeros = widen(jnp.zeros_like(like, shape=(len(like), cells, like.shape[-1])))
    return over_tiles(add, zeros, regions, ratio).astype(like.dtype)
