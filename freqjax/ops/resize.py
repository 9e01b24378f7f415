"""Resizing with PyTorch's pixel conventions and no antialiasing."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError, check_choice
from freqjax.ops.maps import as_batch, on_any_mesh, widen
from freqjax.ops.multilinear import contract
from freqjax.ops.xla import isolated, take_rows

METHODS = ("nearest", "bilinear", "bicubic")
_MOST_GATHERS = 16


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
    resized = _resize(
        as_batch(x, "x"), size=tuple(size), method=method, align_corners=align_corners
    )
    return resized.reshape(*x.shape[:-3], *resized.shape[1:])


@on_any_mesh
@functools.partial(jax.jit, static_argnames=("size", "method", "align_corners"))
def _resize(x: jax.Array, *, size: tuple[int, ...], method: str, align_corners: bool) -> jax.Array:
    for axis, target in ((2, size[1]), (1, size[0])):
        source = x.shape[axis]
        if target == source:
            continue
        if method == "nearest" and target % source == 0:
            x = jnp.repeat(x, target // source, axis=axis)
            continue
        ways = (_Axis(axis, source, target, method, align_corners, back) for back in (False, True))
        x = contract([functools.partial(_stretch, axis=way) for way in ways], None, x)
    return x


class _Axis(NamedTuple):
    number: int
    source: int
    target: int
    method: str
    align_corners: bool
    transposed: bool

    def matrix(self) -> np.ndarray:
        options: dict[str, Any] = {"method": self.method, "align_corners": self.align_corners}
        matrix = interpolation_matrix(self.source, self.target, **options)
        return matrix.T if self.transposed else matrix


def _stretch(x: jax.Array, axis: _Axis) -> jax.Array:
    """A sum of gathers or, on a TPU, a matmul. Its gradient is the same, and never a scatter."""
    matrix = axis.matrix()

    def by_matmul(x: jax.Array) -> jax.Array:
        equation = "Xx,nyxc->nyXc" if axis.number == 2 else "Yy,nyxc->nYxc"
        return jnp.einsum(equation, jnp.asarray(matrix, x.dtype), x, precision="highest")

    if np.count_nonzero(matrix, axis=1).max() > _MOST_GATHERS:
        return by_matmul(x)
    by_gathers = functools.partial(_sum_taps, axis=axis)
    return jax.lax.platform_dependent(x, tpu=by_matmul, default=by_gathers)


@isolated
def _sum_taps(x: jax.Array, *, axis: _Axis) -> jax.Array:
    matrix, (batch, height, width, channels) = axis.matrix(), x.shape
    count = np.count_nonzero(matrix, axis=1).max()
    pixels = np.argsort(matrix == 0, axis=1, kind="stable")[:, :count].astype(np.int32)
    weights = jnp.asarray(np.take_along_axis(matrix, pixels, axis=1), widen(x).dtype)
    lines, depth = (height, channels) if axis.number == 2 else (1, width * channels)
    rows = x.reshape(batch, lines * x.shape[axis.number], depth)
    starts = jax.lax.broadcasted_iota(jnp.int32, (batch, lines, len(matrix)), 1) * width
    total = sum(
        take_rows(rows, starts + pixels[None, None, :, n]) * weights[None, None, :, n, None]
        for n in range(count)
    )
    size = (height, len(matrix)) if axis.number == 2 else (len(matrix), width)
    return jnp.asarray(total, x.dtype).reshape(batch, *size, channels)
