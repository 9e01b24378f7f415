"""Cosine similarity between each pixel and its neighbours."""

import functools

import jax
import jax.numpy as jnp

from freqjax.errors import InputError
from freqjax.ops import windows
from freqjax.ops.maps import as_batch, on_any_mesh, widen

_NORM_FLOOR = 1e-8


@on_any_mesh
@functools.partial(jax.jit, static_argnames=("window", "dilation"))
def local_similarity(x: jax.Array, *, window: int = 3, dilation: int = 1) -> jax.Array:
    """Cosine of each pixel with every pixel of the window around it.

    Args:
        x: Features [..., H, W, C]. Norms are floored at 1e-8, so a zero pixel gives 0.
        window: Side of the window, odd.
        dilation: Distance between the window's pixels.

    Returns:
        [..., H, W, window**2] in the dtype of `x`: row-major, centre included, 0 outside the map.
    """
    if window < 1 or window % 2 == 0 or dilation < 1:
        raise InputError(
            f"window must be odd and positive and dilation positive, got {window} and {dilation}."
        )
    features = widen(as_batch(x, "x"))
    squared_norm = jnp.sum(features**2, axis=-1, keepdims=True)
    unit = features * jax.lax.rsqrt(jnp.maximum(squared_norm, _NORM_FLOOR**2))
    radius = window // 2 * dilation
    padded = jnp.pad(unit, [(0, 0), (radius, radius), (radius, radius), (0, 0)])
    cosines = windows.correlate(padded, unit[:, :, None, :, None], dilation)
    return cosines.reshape(*x.shape[:-1], window**2).astype(x.dtype)
