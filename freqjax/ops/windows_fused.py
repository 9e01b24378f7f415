"""The contractions of `windows` as sums of shifted slices, each of which XLA fuses into a loop."""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp

from freqjax.ops.fusion import isolated, sum_together
from freqjax.ops.maps import widen


def _neighbours(padded: jax.Array, size: int, dilation: int) -> list[jax.Array]:
    """The k*k shifted views [B, H, 1, W, 1, C] of a padded map, row-major."""
    halo = (size - 1) * dilation
    height, width = padded.shape[1] - halo, padded.shape[2] - halo
    starts = range(0, halo + 1, dilation)
    return [
        widen(padded[:, top : top + height, None, left : left + width, None])
        for top, left in itertools.product(starts, starts)
    ]


@isolated
def blend(padded: jax.Array, taps: jax.Array, *, dilation: int) -> jax.Array:
    """Contracts over the window, giving `fine`."""
    size = taps.shape[-1]
    views = _neighbours(padded, size, dilation)
    terms = (view * taps[..., tap // size, tap % size, None] for tap, view in enumerate(views))
    return functools.reduce(operator.add, terms)


@isolated
def correlate(padded: jax.Array, fine: jax.Array, *, dilation: int) -> jax.Array:
    """Contracts over the channels, giving `taps`."""
    size = (padded.shape[1] - fine.shape[1]) // dilation + 1
    dots = sum_together([view * fine for view in _neighbours(padded, size, dilation)], (5,))
    return jnp.stack(dots, axis=-1).reshape(*fine.shape[:5], size, size)


def spread(fine: jax.Array, taps: jax.Array, *, dilation: int) -> jax.Array:
    """Contracts over the fine pixels that read each position, giving `padded`."""
    halo = (taps.shape[-1] - 1) * dilation
    border = [(0, 0), (halo, halo), (0, 0), (halo, halo), (0, 0), (0, 0)]
    taps = jnp.pad(taps.reshape(*taps.shape[:5], taps.shape[-1] ** 2), border)
    return _gather_readers(jnp.pad(fine, border), taps, halo=halo, dilation=dilation)


@isolated
def _gather_readers(fine: jax.Array, taps: jax.Array, *, halo: int, dilation: int) -> jax.Array:
    _, height, scale, width, _, _ = fine.shape
    starts = range(halo, -1, -dilation)
    terms = []
    for tap, (top, left) in enumerate(itertools.product(starts, starts)):
        rows, columns = slice(top, top + height - halo), slice(left, left + width - halo)
        for a, b in itertools.product(range(scale), repeat=2):
            terms.append(
                widen(fine[:, rows, a, columns, b]) * taps[:, rows, a, columns, b, tap, None]
            )
    return functools.reduce(operator.add, terms)
