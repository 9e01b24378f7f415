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

Pair = tuple[jax.Array, jax.Array]


@functools.partial(jax.jit, static_argnums=(0, 3))
def _contract(name: str, first: jax.Array, second: jax.Array, window: Window) -> jax.Array:
    chex.assert_equal_shape_prefix([first, second], 1)
    return jax.lax.platform_dependent(
        first,
        second,
        tpu=functools.partial(getattr(windows_tiled, name), window=window),
        default=functools.partial(getattr(windows_fused, name), window=window),
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def blend(coarse: jax.Array, taps: jax.Array, window: Window) -> jax.Array:
    """Weighted sum over each fine pixel's window, in the dtype of `coarse`."""
    return _contract("blend", coarse, taps, window)


def _blend_forward(coarse: jax.Array, taps: jax.Array, window: Window) -> tuple[jax.Array, Pair]:
    return blend(coarse, taps, window), (coarse, taps)


def _blend_backward(window: Window, saved: Pair, fine: jax.Array) -> Pair:
    coarse, taps = saved
    of_coarse = _contract("spread", fine, taps, window)
    return of_coarse, correlate(coarse, fine, window).astype(taps.dtype)


blend.defvjp(_blend_forward, _blend_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def correlate(coarse: jax.Array, fine: jax.Array, window: Window) -> jax.Array:
    """Dot products of each fine pixel with its window: maps of one dtype -> float32 or wider."""
    return _contract("correlate", coarse, fine, window)


def _correlate_forward(
    coarse: jax.Array, fine: jax.Array, window: Window
) -> tuple[jax.Array, Pair]:
    return correlate(coarse, fine, window), (coarse, fine)


def _correlate_backward(window: Window, saved: Pair, taps: jax.Array) -> Pair:
    coarse, fine = saved
    return _contract("spread", fine, taps, window), blend(coarse, taps, window)


correlate.defvjp(_correlate_forward, _correlate_backward)
