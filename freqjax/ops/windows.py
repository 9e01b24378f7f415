"""Per-pixel k x k windows: the machinery under CARAFE and local similarity.

Three arrays meet in one trilinear form, sum(taps * coarse[window] * fine):

    coarse  [B, H, W, C]        a map, read as zero outside
    taps    [B, sH, sW, k*k]    a weight for each fine pixel and window position
    fine    [B, sH, sW, C]      a map s times as large

Contracting any two gives the third, so `blend`, `correlate` and `spread` are one another's
gradients and none of them builds a k*k-fold copy of the features. TPUs get the matmuls of
`windows_tiled`; other platforms get the fused loops of `windows_fused`.
"""

import functools

import chex
import jax

from freqjax.ops import windows_fused, windows_tiled
from freqjax.ops.maps import Window
from freqjax.ops.multilinear import Contraction, contract


def blend(coarse: jax.Array, taps: jax.Array, window: Window) -> jax.Array:
    """Weighted sum over each fine pixel's window, in the dtype of `coarse`."""
    return contract(_contractions(window), coarse, None, taps)


def correlate(coarse: jax.Array, fine: jax.Array, window: Window) -> jax.Array:
    """Dot products of each fine pixel with its window: maps of one dtype -> float32 or wider."""
    return contract(_contractions(window), coarse, fine, None)


def _contractions(window: Window) -> list[Contraction]:
    """The functions that give `coarse`, `fine` and `taps`."""
    return [functools.partial(_run, name, window) for name in ("spread", "blend", "correlate")]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _run(name: str, window: Window, first: jax.Array, second: jax.Array) -> jax.Array:
    chex.assert_equal_shape_prefix([first, second], 1)
    return jax.lax.platform_dependent(
        first,
        second,
        tpu=functools.partial(getattr(windows_tiled, name), window=window),
        default=functools.partial(getattr(windows_fused, name), window=window),
    )
