"""Content-aware reassembly of features (CARAFE, Wang et al., ICCV 2019)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError, check_choice
from freqjax.ops import windows
from freqjax.ops.maps import Window, as_batch, on_any_mesh


@on_any_mesh
@functools.partial(jax.jit, static_argnames=("kernel_size", "padding"))
def carafe(
    x: jax.Array, kernels: jax.Array, *, kernel_size: int, padding: str = "zeros"
) -> jax.Array:
    """Filters `x` with one kernel for each output pixel, upsampling it by a whole factor s.

    With r = k // 2 and g the group of channel c:

        out[Y, X, c] = sum_pq kernels[Y, X, (g*k + p)*k + q] * x[Y//s + p - r, X//s + q - r, c]

    Args:
        x: Features [..., H, W, C].
        kernels: Weights [..., sH, sW, G*k*k], used as given. G must divide C.
        kernel_size: k, odd.
        padding: What lies outside `x`: "zeros", or "reflect" (the edge is not repeated).

    Returns:
        [..., sH, sW, C] in the dtype of `x`, summed in float32 or wider.
    """
    check_choice("padding", padding, ("zeros", "reflect"))
    features, taps = as_batch(x, "x"), as_batch(kernels, "kernels")
    scale, groups = _scale_and_groups(x.shape, kernels.shape, kernel_size)
    if padding == "zeros":
        out = _reassemble(features, taps, kernel_size, scale, groups)
    else:
        radius = kernel_size // 2
        if min(x.shape[-3:-1]) <= radius:
            raise InputError(
                f"Reflection by {radius} needs a map larger than that, got {list(x.shape)}; "
                'use padding="zeros".'
            )
        border = np.array([(0, 0), (radius, radius), (radius, radius), (0, 0)])
        features, taps = jnp.pad(features, border, mode="reflect"), jnp.pad(taps, scale * border)
        out = _reassemble(features, taps, kernel_size, scale, groups)
        start, (height, width) = scale * radius, kernels.shape[-3:-1]
        out = out[:, start : start + height, start : start + width]
    return out.reshape(*kernels.shape[:-1], x.shape[-1])


def _reassemble(x: jax.Array, kernels: jax.Array, size: int, scale: int, groups: int) -> jax.Array:
    blend = functools.partial(windows.blend, window=Window(size, scale=scale))
    if groups == 1:
        return blend(x, kernels)
    grouped = (a.reshape(*a.shape[:-1], groups, a.shape[-1] // groups) for a in (x, kernels))
    return jax.lax.collapse(jax.vmap(blend, in_axes=3, out_axes=3)(*grouped), 3)


def _scale_and_groups(x: tuple[int, ...], kernels: tuple[int, ...], size: int) -> tuple[int, int]:
    if size < 1 or size % 2 == 0:
        raise InputError(f"kernel_size must be odd and positive, got {size}.")
    *lead, height, width, channels = x
    scale, groups = kernels[-3] // max(height, 1), kernels[-1] // size**2
    expected = (*lead, scale * height, scale * width, groups * size**2)
    if scale < 1 or groups < 1 or kernels != expected or channels % groups:
        raise InputError(
            f"For x {list(x)}, kernels must be [..., s*{height}, s*{width}, G*{size**2}] with the "
            f"same leading axes, a whole s and a G that divides {channels}; got {list(kernels)}."
        )
    return scale, groups
