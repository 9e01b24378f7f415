"""Resizing with PyTorch's pixel conventions and no antialiasing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError, check_choice
from freqjax.ops.maps import as_batch

METHODS = ("nearest", "bilinear", "bicubic")


def interpolation_taps(
    source: int, target: int, *, method: str = "bilinear", align_corners: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The source pixels and float64 weights, both [taps, target], that resize one axis.

    "nearest" reads pixel floor(i * source / target). The others put pixel centres at half
    integers or, with `align_corners`, line up the first and last; they repeat the edge.
    """
    check_choice("method", method, METHODS)
    outputs = np.arange(target)
    if method == "nearest":
        return outputs[None] * source // target, np.ones((1, target))
    if align_corners:
        positions = outputs * (source - 1) / max(target - 1, 1)
    else:
        positions = (outputs + 0.5) * source / target - 0.5
    steps = np.arange(2) if method == "bilinear" else np.arange(-1, 3)
    pixels = np.floor(positions).astype(int) + steps[:, None]
    distance = np.abs(positions - pixels)
    weights = 1 - distance if method == "bilinear" else _cubic(distance)
    return np.clip(pixels, 0, source - 1), weights


def interpolation_matrix(
    source: int, target: int, *, method: str = "bilinear", align_corners: bool = False
) -> np.ndarray:
    """`interpolation_taps` as a dense matrix [target, source]."""
    pixels, weights = interpolation_taps(source, target, method=method, align_corners=align_corners)
    matrix = np.zeros((target, source))
    np.add.at(matrix, (np.arange(target), pixels), weights)
    return matrix


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Keys' cubic convolution kernel with a = -0.75, for distances up to 2."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(distance <= 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)


def resize(
    x: jax.Array, size: tuple[int, ...], *, method: str = "bilinear", align_corners: bool = False
) -> jax.Array:
    """Resizes [..., H, W, C] to [..., *size, C], as `interpolation_taps` describes."""
    check_choice("method", method, METHODS)
    if len(size) != 2 or min(size) < 1:
        raise InputError(f"size must be a positive (height, width), got {size!r}.")
    resized = _resize(as_batch(x, "x"), tuple(size), method, align_corners)
    return resized.reshape(*x.shape[:-3], *resized.shape[1:])


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _resize(x: jax.Array, size: tuple[int, int], method: str, align_corners: bool) -> jax.Array:
    for axis, target in ((2, size[1]), (1, size[0])):
        source = x.shape[axis]
        if target == source:
            continue
        if method == "nearest" and target % source == 0:
            x = jnp.repeat(x, target // source, axis=axis)
            continue
        # A matmul, because its gradient is one too where a gather's is a scatter.
        matrix = interpolation_matrix(source, target, method=method, align_corners=align_corners)
        equation = "Xx,nyxc->nyXc" if axis == 2 else "Yy,nyxc->nYxc"
        x = jnp.einsum(equation, jnp.asarray(matrix, x.dtype), x, precision="highest")
    return x
