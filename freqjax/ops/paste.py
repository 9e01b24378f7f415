"""Masks that are held in the frame of a box, read at other positions.

Reading is bilinear, with pixel centres at half integers and zeros outside the mask. It is linear
and separable, as DCT decoding is, so the two fold into one small matrix for each axis.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError
from freqjax.ops.boxes import has_area
from freqjax.ops.dct import unfold_zigzag
from freqjax.ops.maps import on_any_mesh, widen, with_rank

THRESHOLD = 0.5
LEAST_SIDE = 0.1  # Of a box that a target is cut from, as in detectron2.
_TILE, _CHUNK = 128, 8
_WINDOWS = jax.lax.ScatterDimensionNumbers((1, 2), (0,), (0, 1, 2))
_PIXELS_AT_ONCE = 2**26

_times = functools.partial(jnp.matmul, precision="highest")


def _in_cells(positions: Any, start: Any, stop: Any, cells: int) -> Any:
    """Where `positions` lie among cells that run from `start` to `stop`; -1 if those are equal."""
    xp, length = positions.__array_namespace__(), stop - start
    inside = (positions - start) / xp.where(length == 0, 1, length) * cells - 0.5
    return xp.where(length == 0, -1, inside)


def _stretch(basis: np.ndarray, first: Any, count: int, start: Any, stop: Any) -> Any:
    """A basis [S, K] that spans `start` to `stop`, at `count` pixels from `first`: [count, S]."""
    xp, cells = start.__array_namespace__(), basis.shape[1]
    centres = xp.arange(count, dtype=basis.dtype) + first + 0.5
    at = xp.nan_to_num(_in_cells(centres, start, stop, cells), nan=-1).clip(-1, cells)
    table, below = xp.asarray(np.pad(basis.T, [(1, 2), (0, 0)])), xp.floor(at)
    rows, fraction = below.astype(xp.int32) + 1, (at - below)[:, None]
    return table[rows] * (1 - fraction) + table[rows + 1] * fraction


def _reach(box: Any, cells: int, image_size: tuple[int, int]) -> tuple[Any, Any]:
    """The (top, left) and (height, width) of the pixels that a mask in `box` can cover."""
    xp, start, stop = box.__array_namespace__(), box[1::-1], box[:1:-1]
    margin = (stop - start) / cells / 2
    edges = xp.nan_to_num(xp.stack([xp.floor(start - margin), xp.ceil(stop + margin)]))
    first, last = edges.clip(0, xp.asarray([image_size])).astype(xp.int32)
    return first, xp.maximum(last - first, 0)


@on_any_mesh
@functools.partial(jax.jit, static_argnames=("image_size", "size", "threshold"))
def dct_paste(
    coefficients: jax.Array,
    boxes: jax.Array,
    *,
    image_size: tuple[int, int],
    size: int = 128,
    threshold: float | None = THRESHOLD,
) -> jax.Array:
    """Decodes masks straight into their boxes, a few at a time; on the CPU, only the boxes.

    Args:
        coefficients: [..., R, N], from `dct_encode` or a `DCTMaskHead`.
        boxes: [..., R, 4] as (x0, y0, x1, y1), in pixels. An empty box gives an empty mask.
        image_size: (H, W).
        size: The side K at which the masks were encoded.
        threshold: Where to cut, or None for the soft masks.

    Returns:
        [..., R, H, W], boolean or soft.
    """
    if coefficients.ndim < 2 or boxes.shape != (*coefficients.shape[:-1], 4):
        raise InputError(
            f"coefficients must be [..., R, N] and boxes [..., R, 4]; got "
            f"{list(coefficients.shape)} and {list(boxes.shape)}."
        )
    spectra, basis = unfold_zigzag(widen(coefficients), size)

    def draw(spectrum: jax.Array, box: jax.Array, corner: Any, shape: tuple[int, ...]) -> jax.Array:
        down = _stretch(basis, corner[0], shape[0], box[1], box[3])
        soft = _times(
            _times(down, spectrum), _stretch(basis, corner[1], shape[1], box[0], box[2]).T
        )
        soft = jnp.where(has_area(box), soft, 0)
        return soft if threshold is None else soft >= threshold

    def by_tiles(spectra: jax.Array, boxes: jax.Array) -> jax.Array:
        """The tiles under all boxes form one list, which is drawn a chunk at a time."""
        firsts, extents = jax.vmap(lambda box: _reach(box, size, image_size))(boxes)
        counts, shape = -(-extents // _TILE), tuple(min(side, _TILE) for side in image_size)
        ends = jnp.cumsum(counts.prod(axis=1), dtype=jnp.int32)

        def add_chunk(chunk: jax.Array, masks: jax.Array) -> jax.Array:
            numbers = jnp.minimum(
                chunk * _CHUNK + jnp.arange(_CHUNK, dtype=jnp.int32), ends[-1] - 1
            )
            owners = jnp.searchsorted(ends, numbers, "right", method="compare_all")
            places = jnp.divmod(numbers - jnp.pad(ends, (1, 0))[owners], counts[owners, 1])
            corners = firsts[owners] + _TILE * jnp.stack(places, axis=1)
            corners = jnp.minimum(corners, np.subtract([image_size], shape).astype(np.int32))
            tiles = jax.vmap(functools.partial(draw, shape=shape))(
                spectra[owners], boxes[owners], corners
            )
            starts = jnp.column_stack([owners.astype(jnp.int32), corners])
            return jax.lax.scatter(masks, starts, tiles, _WINDOWS, mode="promise_in_bounds")

        empty = jnp.zeros_like(boxes, bool, (len(boxes), *image_size))
        return jax.lax.fori_loop(0, -(-ends[-1] // _CHUNK), add_chunk, empty)

    def whole(*instances: jax.Array) -> jax.Array:
        count = max(_PIXELS_AT_ONCE // math.prod(image_size), 1)
        return jax.lax.map(
            lambda x: draw(x[0], x[1], (0, 0), image_size), instances, batch_size=count
        )

    def one_image(*instances: jax.Array) -> jax.Array:
        if threshold is None or threshold <= 0 or not len(instances[0]):
            return whole(*instances)
        return jax.lax.platform_dependent(*instances, cpu=by_tiles, default=whole)

    each_image = jnp.vectorize(one_image, signature="(r,s,s),(r,c)->(r,h,w)")
    return each_image(spectra, boxes.astype(spectra.dtype))


def paste_window(
    spectrum: np.ndarray, basis: np.ndarray, box: np.ndarray, image_size: tuple[int, int]
) -> tuple[np.ndarray, tuple[int, int]]:
    """On the host, the pixels that one mask can reach, and their (top, left) in the image.

    The mask is basis.T @ spectrum @ basis, with `spectrum` [S, S] and `basis` [S, K]. The window
    is boolean and column-major, the order of run-length codes.
    """
    (top, left), (height, width) = (
        pair.tolist() for pair in _reach(box, basis.shape[1], image_size)
    )
    down = _stretch(basis, top, height, box[1], box[3])
    across = _stretch(basis, left, width, box[0], box[2])
    return (across @ (down @ spectrum).T >= THRESHOLD).T, (top, left)


@functools.partial(jax.jit, static_argnames="size")
def reframe_masks(masks: jax.Array, frames: jax.Array, boxes: jax.Array, *, size: int) -> jax.Array:
    """Masks [..., S, S] that fill `frames` [..., 4], as `boxes` [..., 4] see them.

    The result is boolean [..., size, size]. A frame with x1 < x0 holds its mask mirrored.
    """
    frames, boxes = widen(with_rank(frames, boxes)), widen(with_rank(boxes, frames))
    cells = masks.shape[-1]

    def reader(axis: int) -> jax.Array:
        start = boxes[..., axis, None]
        length = jnp.maximum(boxes[..., axis + 2, None] - start, LEAST_SIDE)
        positions = (
            start + with_rank(jnp.arange(size, dtype=boxes.dtype) + 0.5, start) / size * length
        )
        at = _in_cells(positions, frames[..., axis, None], frames[..., axis + 2, None], cells)
        steps = with_rank(jnp.arange(cells), at)
        gaps = at[..., None] - steps[..., None, :] if axis else at[..., None, :] - steps[..., None]
        return jnp.maximum(1 - abs(gaps), 0)

    return _times(_times(reader(1), masks.astype(boxes.dtype)), reader(0)) >= THRESHOLD
