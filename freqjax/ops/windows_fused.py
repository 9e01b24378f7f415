"""The contractions of `windows` as sums of gathers, each of which XLA fuses into one loop.

Reads are clamped to the map and those from outside get no weight, so the features are never padded.
"""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp

from freqjax.ops.fusion import isolated, sum_together, take_rows
from freqjax.ops.maps import widen, window_offsets


def _positions(shape: tuple[int, ...], axes: tuple[int, int]) -> list[jax.Array]:
    return [jax.lax.broadcasted_iota(jnp.int32, shape, axis) for axis in axes]


def _read(x: jax.Array, row: jax.Array, column: jax.Array) -> jax.Array:
    """The pixels of [B, H, W, C] nearest to the positions [B, ...]: [B, ..., C]."""
    batch, height, width, channels = x.shape
    index = jnp.clip(row, 0, height - 1) * width + jnp.clip(column, 0, width - 1)
    return widen(take_rows(x.reshape(batch, height * width, channels), index))


def _neighbours(
    coarse: jax.Array, shape: tuple[int, ...], size: int, dilation: int
) -> list[jax.Array]:
    """For each tap, what the fine pixels `shape` read: [B, H, s, W, s, C]."""
    row, column = _positions(shape, (1, 3))
    return [_read(coarse, row + dy, column + dx) for dy, dx in window_offsets(size, dilation)]


def _zero_outside(taps: jax.Array, size: int, dilation: int) -> jax.Array:
    dy, dx = jnp.array(window_offsets(size, dilation)).T
    height, width = taps.shape[1], taps.shape[3]
    row = jnp.arange(height)[:, None, None, None, None] + dy
    column = jnp.arange(width)[:, None, None] + dx
    return jnp.where((row >= 0) & (row < height) & (column >= 0) & (column < width), taps, 0)


def blend(coarse: jax.Array, taps: jax.Array, *, size: int, dilation: int) -> jax.Array:
    """Contracts over the window, giving `fine`."""
    return _blend(coarse, _zero_outside(taps, size, dilation), size=size, dilation=dilation)


@isolated
def _blend(coarse: jax.Array, taps: jax.Array, *, size: int, dilation: int) -> jax.Array:
    views = _neighbours(coarse, taps.shape[:-1], size, dilation)
    terms = (view * taps[..., tap, None] for tap, view in enumerate(views))
    return functools.reduce(operator.add, terms).astype(coarse.dtype)


def correlate(coarse: jax.Array, fine: jax.Array, *, size: int, dilation: int) -> jax.Array:
    """Contracts over the channels, giving `taps`."""
    dots = _correlate(coarse, fine, size=size, dilation=dilation)
    return _zero_outside(jnp.moveaxis(dots, 0, -1), size, dilation)


@isolated
def _correlate(coarse: jax.Array, fine: jax.Array, *, size: int, dilation: int) -> jax.Array:
    views = _neighbours(coarse, fine.shape[:-1], size, dilation)
    return jnp.stack(sum_together([view * fine for view in views], (5,)))


def spread(fine: jax.Array, taps: jax.Array, *, size: int, dilation: int) -> jax.Array:
    """Contracts over the fine pixels that read each position, giving `coarse`."""
    reach = (size // 2 * dilation,) * 2
    taps = jnp.pad(taps, [(0, 0), reach, (0, 0), reach, (0, 0), (0, 0)])
    return _spread(fine, taps, size=size, dilation=dilation)


@isolated
def _spread(fine: jax.Array, padded_taps: jax.Array, *, size: int, dilation: int) -> jax.Array:
    batch, height, scale, width, _, channels = fine.shape
    fine = fine.reshape(batch, height * scale, width * scale, channels)
    row, column = _positions((batch, height, width), (1, 2))
    reach, terms = size // 2 * dilation, []
    for tap, (dy, dx) in enumerate(window_offsets(size, dilation)):
        rows, columns = (
            slice(reach - dy, reach - dy + height),
            slice(reach - dx, reach - dx + width),
        )
        for a, b in itertools.product(range(scale), repeat=2):
            reader = _read(fine, (row - dy) * scale + a, (column - dx) * scale + b)
            terms.append(reader * padded_taps[:, rows, a, columns, b, tap, None])
    return functools.reduce(operator.add, terms).astype(fine.dtype)
