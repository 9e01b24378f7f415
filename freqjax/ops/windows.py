"""Per-pixel k x k windows: the machinery under CARAFE and local similarity.

Three arrays meet in one trilinear form, sum(taps * padded[window] * fine):

    padded  [B, H + halo, W + halo, C]   a map with its border, halo = (k - 1) * dilation
    taps    [B, H, s, W, s, k, k]        a weight for each fine pixel and window position
    fine    [B, H, s, W, s, C]           a map s times as large

Contracting any two gives the third, so `blend`, `correlate` and `spread` are one another's
gradients and none of them builds a k*k-fold copy of the features. TPUs get the matmuls of
`windows_tiled`; other platforms get the fused loops of `windows_fused`.
"""

import functools

import chex
import jax

from freqjax.ops import windows_fused, windows_tiled

Pair = tuple[jax.Array, jax.Array]


@functools.partial(jax.jit, static_argnums=(0, 3))
def _contract(name: str, first: jax.Array, second: jax.Array, dilation: int) -> jax.Array:
    chex.assert_equal_shape_prefix([first, second], 1)
    return jax.lax.platform_dependent(
        first,
        second,
        tpu=functools.partial(getattr(windows_tiled, name), dilation=dilation),
        default=functools.partial(getattr(windows_fused, name), dilation=dilation),
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def blend(padded: jax.Array, taps: jax.Array, dilation: int) -> jax.Array:
    """Weighted sum over each fine pixel's window, in the dtype of `padded`."""
    return _contract("blend", padded, taps, dilation).astype(padded.dtype)


def _blend_forward(padded: jax.Array, taps: jax.Array, dilation: int) -> tuple[jax.Array, Pair]:
    return blend(padded, taps, dilation), (padded, taps)


def _blend_backward(dilation: int, saved: Pair, fine: jax.Array) -> Pair:
    padded, taps = saved
    return (
        _contract("spread", fine, taps, dilation).astype(padded.dtype),
        correlate(padded, fine, dilation).astype(taps.dtype),
    )


blend.defvjp(_blend_forward, _blend_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def correlate(padded: jax.Array, fine: jax.Array, dilation: int) -> jax.Array:
    """Dot product of each fine pixel with every pixel of its window, in float32 or wider."""
    return _contract("correlate", padded, fine, dilation)


def _correlate_forward(padded: jax.Array, fine: jax.Array, dilation: int) -> tuple[jax.Array, Pair]:
    return correlate(padded, fine, dilation), (padded, fine)


def _correlate_backward(dilation: int, saved: Pair, taps: jax.Array) -> Pair:
    padded, fine = saved
    return (
        _contract("spread", fine, taps, dilation).astype(padded.dtype),
        blend(padded, taps, dilation).astype(fine.dtype),
    )


correlate.defvjp(_correlate_forward, _correlate_backward)
