"""The orthonormal DCT, and DCT-Mask's codec: a mask as its first coefficients in zig-zag order."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError
from freqjax.ops.maps import on_any_mesh, widen


def dct2(x: jax.Array) -> jax.Array:
    """The orthonormal DCT-II over the last two axes, in float32 or wider."""
    return _on_both_axes(_dct, _as_planes(x, "x"))


def idct2(x: jax.Array) -> jax.Array:
    """The inverse of `dct2`."""
    return _on_both_axes(_idct, _as_planes(x, "x"))


def _as_planes(x: jax.Array, name: str) -> jax.Array:
    x = jnp.asarray(x)
    if x.ndim < 2 or 0 in x.shape[-2:] or jnp.iscomplexobj(x):
        raise InputError(f"{name} must be a real array [..., H, W], got {x.dtype}{list(x.shape)}.")
    return widen(x)


@functools.partial(jax.jit, static_argnums=0)
def _on_both_axes(transform: Any, x: jax.Array) -> jax.Array:
    return transform(transform(x).mT).mT


def _twiddles(length: int) -> np.ndarray:
    """Turns the FFT of a signal padded to twice its length into its orthonormal DCT."""
    frequencies = np.arange(length)
    norms = np.sqrt(np.where(frequencies == 0, 1, 2) / length)
    return norms * np.exp(-0.5j * np.pi * frequencies / length)


def _dct(x: Any) -> Any:
    """Along the last axis, in the library that `x` belongs to: `jnp`, or NumPy for a constant."""
    length = x.shape[-1]
    spectrum = x.__array_namespace__().fft.rfft(x, n=2 * length)[..., :length]
    twiddles = np.array(_twiddles(length), spectrum.dtype, ndmin=x.ndim)
    return (spectrum * twiddles).real


def _idct(x: jax.Array) -> jax.Array:
    length = x.shape[-1]
    # irfft counts every frequency but the first twice, and divides by the padded length.
    twiddles = _twiddles(length).conj() * np.where(np.arange(length) == 0, 2, 1) * length
    spectrum = x * np.array(twiddles, jnp.promote_types(x.dtype, jnp.complex64), ndmin=x.ndim)
    return jnp.fft.irfft(spectrum, n=2 * length)[..., :length]


def zigzag(size: int) -> np.ndarray:
    """The (row, column) of each entry of a square, in JPEG's order: [size * size, 2]."""
    rows, columns = np.divmod(np.arange(size * size), size)
    diagonals = rows + columns
    order = np.lexsort((np.where(diagonals % 2, rows, columns), diagonals))
    return np.stack([rows[order], columns[order]], axis=-1)


@functools.cache
def truncated_basis(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The S frequencies that the first `count` coefficients of a `size` x `size` mask use.

    Returns:
        The float64 basis [S, size], and the zig-zag rank [S, S] of each pair of frequencies.
    """
    if size < 1 or not 1 <= count <= size * size:
        raise InputError(
            f"A mask of side {size} has from 1 to {size * size} coefficients, not {count}."
        )
    order = zigzag(size)
    ranks = np.empty((size, size), np.int32)
    ranks[*order.T] = np.arange(size * size)
    side = order[:count].max() + 1
    return _dct(np.eye(size)).T[:side], ranks[:side, :side]


def unfold_zigzag(coefficients: Any, size: int) -> tuple[Any, np.ndarray]:
    """[..., N] -> a spectrum [..., S, S] and a basis; the mask is basis.T @ spectrum @ basis."""
    count = coefficients.shape[-1] if coefficients.ndim else 0
    basis, ranks = truncated_basis(size, count)
    spectrum = coefficients[..., np.minimum(ranks, count - 1)]
    spectrum = coefficients.__array_namespace__().where(ranks < count, spectrum, 0)
    return spectrum, basis.astype(coefficients.dtype)


@functools.partial(jax.jit, static_argnames="num_coefficients")
def dct_encode(masks: jax.Array, *, num_coefficients: int = 300) -> jax.Array:
    """Masks [..., K, K] of any real type -> the first coefficients of `dct2` in zig-zag order.

    The result is [..., num_coefficients] in float32 or wider. A full mask's first coefficient is K.
    """
    masks = _as_planes(masks, "masks")
    if masks.shape[-1] != masks.shape[-2]:
        raise InputError(f"masks must be square, [..., K, K]; got {list(masks.shape)}.")
    return _encode(masks, num_coefficients=num_coefficients)


@on_any_mesh
def _encode(masks: jax.Array, *, num_coefficients: int) -> jax.Array:
    basis, ranks = truncated_basis(masks.shape[-1], num_coefficients)
    factor = jnp.asarray(basis.T, masks.dtype)
    across = jnp.matmul(jax.lax.collapse(masks, 0, -1), factor, precision="highest")
    # The barriers keep this transposition out of both matmuls and their gradients. With it fused
    # in, the GPU compiler of jax 0.10 cannot always tile them.
    across = jax.lax.optimization_barrier(across).reshape(*masks.shape[:-1], len(basis))
    lines = jax.lax.optimization_barrier(jax.lax.collapse(across.mT, 0, -1))
    transposed = jnp.matmul(lines, factor, precision="highest")
    entries = transposed.reshape(*masks.shape[:-2], ranks.size)
    return entries[..., np.argsort(ranks.T, axis=None)[:num_coefficients]]


@functools.partial(jax.jit, static_argnames="size")
def dct_decode(coefficients: jax.Array, *, size: int = 128) -> jax.Array:
    """[..., N] -> soft masks [..., size, size] in float32 or wider, to be cut at 0.5."""
    spectrum, basis = unfold_zigzag(widen(coefficients), size)
    down = jnp.matmul(spectrum.mT, basis, precision="highest")
    return jnp.matmul(down.mT, basis, precision="highest")
