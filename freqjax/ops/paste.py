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
from freqjax.ops.dct import unfold_zigzag
from freqjax.ops.maps import widen

THRESHOLD = 0.5
LEAST_SIDE = 0.1  # Of a box that a target is cut from, as in detectron2.
_PIXELS_AT_ONCE = {"cpu": 2**20, "default": 2**26}


def _reader(positions: Any, start: Any, stop: Any, cells: int) -> Any:
    """Weights [..., P, cells] that read, at `positions` [..., P], cells from `start` to `stop`."""
    xp = positions.__array_namespace__()
    length = (stop - start)[..., None]
    inside = (positions - start[..., None]) / xp.where(length == 0, 1, length) * cells - 0.5
    distances = abs(inside[..., None] - xp.arange(cells, dtype=positions.dtype))
    return xp.where(length[..., None] == 0, 0, xp.maximum(1 - distances, 0))


@functools.partial(jax.jit, static_argnames=("image_size", "size", "threshold"))
def dct_paste(
    coefficients: jax.Array,
    boxes: jax.Array,
    *,
    image_size: tuple[int, int],
    size: int = 128,
    threshold: float | None = THRESHOLD,
) -> jax.Array:
    """Decodes masks straight into their boxes, a few at a time.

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
    times = functools.partial(jnp.matmul, precision="highest")

    def paste(instance: tuple[jax.Array, jax.Array]) -> jax.Array:
        spectrum, (x0, y0, x1, y1) = instance
        rows, columns = (jnp.arange(side, dtype=spectra.dtype) + 0.5 for side in image_size)
        down = times(_reader(rows, y0, y1, size), basis.T)
        across = times(basis, _reader(columns, x0, x1, size).T)
        soft = times(times(down, spectrum), across)
        return soft if threshold is None else soft >= threshold

    def in_chunks(pixels: int) -> Any:
        count = max(pixels // math.prod(image_size), 1)
        return lambda *instances: jax.lax.map(paste, instances, batch_size=count)

    def one_image(*instances: jax.Array) -> jax.Array:
        branches = {name: in_chunks(pixels) for name, pixels in _PIXELS_AT_ONCE.items()}
        return jax.lax.platform_dependent(*instances, **branches)

    each_image = jnp.vectorize(one_image, signature="(r,s,s),(r,c)->(r,h,w)")
    return each_image(spectra, boxes.astype(spectra.dtype))


def paste_window(
    spectrum: np.ndarray, basis: np.ndarray, box: np.ndarray, image_size: tuple[int, int]
) -> tuple[np.ndarray, tuple[int, int]]:
    """On the host, the pixels that one mask can reach, and their (top, left) in the image.

    The mask is basis.T @ spectrum @ basis, with `spectrum` [S, S] and `basis` [S, K]. The window
    is boolean and column-major, the order of run-length codes.
    """
    factors, corner = [], []
    for start, stop, side in zip(box[1::-1], box[:1:-1], image_size, strict=True):
        reach = (stop - start) / basis.shape[1] / 2
        first, last = np.clip([math.floor(start - reach), math.ceil(stop + reach)], 0, side)
        positions = np.arange(first, last, dtype=basis.dtype) + 0.5
        factors.append(_reader(positions, start, stop, basis.shape[1]) @ basis.T)
        corner.append(int(first))
    down, across = factors
    return (across @ (down @ spectrum).T >= THRESHOLD).T, (corner[0], corner[1])


@functools.partial(jax.jit, static_argnames="size")
def reframe_masks(masks: jax.Array, frames: jax.Array, boxes: jax.Array, *, size: int) -> jax.Array:
    """Masks [..., S, S] that fill `frames` [..., 4], as `boxes` [..., 4] see them.

    The result is boolean [..., size, size]. A frame with x1 < x0 holds its mask mirrored.
    """
    frames, boxes = widen(frames), widen(boxes)

    def reader(axis: int) -> jax.Array:
        start = boxes[..., axis, None]
        length = jnp.maximum(boxes[..., axis + 2, None] - start, LEAST_SIDE)
        positions = start + (jnp.arange(size, dtype=boxes.dtype) + 0.5) / size * length
        return _reader(positions, frames[..., axis], frames[..., axis + 2], masks.shape[-1])

    down = jnp.matmul(reader(1), masks.astype(boxes.dtype), precision="highest")
    return jnp.matmul(down, reader(0).mT, precision="highest") >= THRESHOLD
