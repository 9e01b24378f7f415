"""The contractions of `windows` as sums of gathers, each of which XLA fuses into one loop.

Reads are clamped to the map and those from outside get no weight, so the features are never padded.
"""

import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from freqjax.ops.maps import Window, widen
from freqjax.ops.xla import isolated, sum_channels, take_rows


def _cells(shape: tuple[int, ...], scale: int = 1) -> list[jax.Array]:
    """The row and column, in a map `scale` times as coarse, of each position [B, H, W, ...]."""
    pixels = (jax.lax.broadcasted_iota(jnp.int32, shape, axis) for axis in (1, 2))
    return [jax.lax.div(index, np.int32(scale)) for index in pixels]


def _read(x: jax.Array, row: jax.Array, column: jax.Array) -> jax.Array:
    """The pixels of [B, H, W, C] nearest to the positions [B, ...]: [B, ..., C]."""
    batch, height, width, channels = x.shape
    index = row.clip(0, height - 1) * width + column.clip(0, width - 1)
    return widen(take_rows(x.reshape(batch, height * width, channels), index))


def _inside(shape: tuple[int, ...], window: Window) -> jax.Array:
    """Which taps of the fine pixels [B, sH, sW] read a pixel of the map: [1, sH, sW, k*k]."""
    masks = []
    for side, steps in zip(shape[1:3], np.transpose(window.offsets), strict=True):
        read = np.arange(side)[:, None] // window.scale + steps
        masks.append(jnp.asarray((read >= 0) & (read < side // window.scale)))
    return masks[0][None, :, None] & masks[1][None, None]


def blend(coarse: jax.Array, taps: jax.Array, *, window: Window) -> jax.Array:
    """Contracts over the window, giving `fine`."""
    return _blend(coarse, jnp.where(_inside(taps.shape, window), taps, 0), window=window)


@isolated
def _blend(coarse: jax.Array, taps: jax.Array, *, window: Window) -> jax.Array:
    row, column = _cells(taps.shape[:-1], window.scale)
    terms = (
        _read(coarse, row + dy, column + dx) * taps[..., tap, None]
        for tap, (dy, dx) in enumerate(window.offsets)
    )
    return functools.reduce(operator.add, terms).astype(coarse.dtype)


@isolated
def correlate(coarse: jax.Array, fine: jax.Array, *, window: Window) -> jax.Array:
    """Contracts over the channels, giving `taps`."""
    row, column = _cells((*fine.shape[:-1], window.size**2), window.scale)
    dy, dx = np.array(window.offsets, np.int32).T[:, None, None, None]
    products = _read(coarse, row + dy, column + dx) * fine[..., None, :]
    return sum_channels(products, _inside(fine.shape, window))


def spread(fine: jax.Array, taps: jax.Array, *, window: Window) -> jax.Array:
    """Contracts over the fine pixels that read each position, giving `coarse`."""
    reach = (window.reach * window.scale,) * 2
    return _spread(fine, jnp.pad(taps, [(0, 0), reach, reach, (0, 0)]), window=window)


@isolated
def _spread(fine: jax.Array, padded_taps: jax.Array, *, window: Window) -> jax.Array:
    """A pass takes one of the s x s fine pixels of each cell. In turn, they fit a CPU's cache."""
    scale, border = window.scale, window.reach * window.scale
    batch, height, width, channels = fine.shape
    shape = (batch, height // scale, width // scale)
    weights, pitch = jax.lax.collapse(padded_taps, 1), padded_taps.shape[2]

    @jax.jit
    def one_pass(down: ArrayLike, across: ArrayLike) -> jax.Array:
        row, column = _cells(shape)
        row, column = row * scale + down, column * scale + across
        own = ((row + border) * pitch + column + border) * window.size**2
        terms = (
            _read(fine, row - dy * scale, column - dx * scale)
            * take_rows(weights, own + tap - (dy * pitch + dx) * scale * window.size**2)[..., None]
            for tap, (dy, dx) in enumerate(window.offsets)
        )
        return functools.reduce(operator.add, terms)

    if scale == 1:
        return one_pass(0, 0).astype(fine.dtype)

    def in_turn(*phases: jax.Array) -> jax.Array:
        zeros = widen(jnp.zeros_like(fine, shape=(*shape, channels)))
        return jax.lax.scan(lambda total, at: (total + one_pass(*at), None), zeros, phases)[0]

    def at_once(*phases: jax.Array) -> jax.Array:
        return jax.vmap(one_pass, out_axes=3)(*phases).sum(axis=3)

    phases = np.indices((scale, scale), np.int32).reshape(2, -1)
    return jax.lax.platform_dependent(*phases, cpu=in_turn, default=at_once).astype(fine.dtype)
