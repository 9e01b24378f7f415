"""4-D convolution as matmuls: a DFT of the first two axes, and a 2-D convolution at each frequency.

The transform turns the k1 * k2 taps on those axes into one complex product, which at 5^4 needs a
tenth of the multiplications. Complex numbers are held as (real, imaginary) pairs of real arrays, so
the op runs in bfloat16 too. A CPU takes one row of frequencies at a time, and an accelerator all
that fit a fixed budget of memory.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError
from freqjax.ops.maps import on_any_mesh, widen
from freqjax.ops.multilinear import contract
from freqjax.ops.xla import sized_by_platform, widening_einsum

_VALUES_AT_ONCE = {"cpu": 0, "default": 2**27}  # Of each volume, stacked with their taps.

Rows = tuple[jax.Array, ...]


@on_any_mesh
@jax.jit
def conv4d(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Cross-correlation at stride 1, padded with zeros to keep the size.

    Args:
        x: [..., Hs, Ws, Ht, Wt, C].
        kernel: [k1, k2, k3, k4, C, F], each k odd.

    Returns:
        [..., Hs, Ws, Ht, Wt, F]. Rounding errors are relative to the whole of a source plane, so
        zeros come out as nearly zero, and a NaN spreads over that plane.
    """
    dtype = jnp.result_type(x, kernel)
    if (
        x.ndim < 5
        or kernel.ndim != 6
        or kernel.shape[4] != x.shape[-1]
        or not all(side % 2 for side in kernel.shape[:4])
        or not jnp.issubdtype(dtype, jnp.floating)
    ):
        raise InputError(
            "conv4d needs floating x [..., Hs, Ws, Ht, Wt, C] and a kernel [k1, k2, k3, k4, C, F] "
            f"with odd sides; got {x.dtype}{list(x.shape)} and {kernel.dtype}{list(kernel.shape)}."
        )
    shape = (*x.shape[:-1], kernel.shape[-1])
    if 0 in (x.size, kernel.size):
        return jnp.zeros(shape, dtype)
    # Inside `shard_map`, this makes the kernel vary as `x` does, so that its gradient is summed.
    kernel = widen(kernel) + jnp.zeros_like(x, kernel.dtype, shape=())
    contractions = _convolve, _input_gradient, functools.partial(_kernel_gradient, kernel.shape)
    volumes = x.reshape(-1, *x.shape[-5:]).astype(dtype)
    return contract(contractions, None, volumes, kernel).reshape(shape)


class _Transform(NamedTuple):
    """The DFT of the first two axes, in U rows of V frequencies.

    Attributes:
        down: [U, 2, Hs], from a real axis to pairs.
        across: [V, 2, 2, Ws], from pairs to pairs.
        taps: [U, V, 2, k1, k2], from a kernel to its response, scaled for the way back.
    """

    down: jax.Array
    across: jax.Array
    taps: jax.Array

    @classmethod
    def of(cls, x: jax.Array, sides: tuple[int, ...]) -> Self:
        (down, taps_down), (across, taps_across) = map(_waves, x.shape[1:3], sides[:2])
        # A real signal's rows of negative frequency mirror the others, which count twice instead.
        rows = np.arange(len(down) // 2 + 1)
        shares = np.where(2 * rows % len(down) == 0, 1, 2) / (len(down) * len(across))
        taps = np.einsum("u,ui,vj->uvij", shares, taps_down[rows], taps_across)
        return cls(
            jnp.asarray(_pairs(down[rows], 1), x.dtype),
            jnp.asarray(_pairs(np.stack([across, 1j * across], 1), 1), x.dtype),
            jnp.asarray(_pairs(taps, 2), jnp.promote_types(x.dtype, jnp.float32)),
        )

    def rows(self, x: jax.Array) -> jax.Array:
        """[B, Hs, Ws, Ht, Wt, C] -> [U, 2, Ws, B, Ht, Wt, C]."""
        return jnp.tensordot(self.down, jnp.moveaxis(x, 0, 2), axes=1)

    def spectrum(self, row: jax.Array) -> jax.Array:
        """One of `rows` -> [V, B, Ht, Wt, 2C], the real parts first."""
        return jnp.concatenate(jnp.unstack(jnp.tensordot(self.across, row, axes=2), axis=1), -1)


def _waves(size: int, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """The DFT [L, size] of an axis, and that [L, taps] of a kernel along it.

    With L = size + taps // 2, what wraps around meets only zeros.
    """
    length = size + taps // 2
    turn = np.exp(-2j * np.pi * np.arange(length) / length)[:, None]
    return turn ** np.arange(size), turn ** (taps // 2 - np.arange(taps))


def _pairs(values: np.ndarray, axis: int) -> np.ndarray:
    return np.stack([values.real, values.imag], axis)


def _shifts(x: jax.Array, axis: int, taps: int, padding: tuple[int, int]) -> list[jax.Array]:
    """The views of a padded [V, B, H, W, C] that each tap along `axis` reads."""
    x = jnp.pad(x, [(0, 0), (0, 0), *[(size, size) for size in padding], (0, 0)])
    length = x.shape[axis] - taps + 1
    return [jax.lax.slice_in_dim(x, tap, tap + length, axis=axis) for tap in range(taps)]


def _map_rows(
    function: Callable[[Rows], jax.Array], rows: Rows, shape: tuple[int, ...]
) -> jax.Array:
    """`function` of each row of frequencies, for a kernel of this `shape`."""
    count, _, width, _, *plane, _ = rows[0].shape
    values = 2 * width * plane[0] * plane[1] * max(shape[2:4]) * max(shape[4:])

    def in_batches(budget: int, rows: Rows) -> jax.Array:
        if count * values <= budget:
            return jax.vmap(function)(rows)
        return jax.lax.map(function, rows, batch_size=budget // values or None)

    return sized_by_platform(in_batches, _VALUES_AT_ONCE, rows)


@jax.jit
def _convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """At each frequency, the taps along Wt join the inputs of one matmul, and Ht's its outputs."""
    transform, height = _Transform.of(x, kernel.shape), x.shape[3]
    _, _, tall, wide, channels, features = shape = kernel.shape
    kernel = kernel.transpose(0, 1, 3, 4, 2, 5).reshape(*kernel.shape[:2], wide, channels, -1)

    def filter_row(inputs: Rows) -> jax.Array:
        row, taps = inputs
        response = jnp.tensordot(taps, kernel, axes=2, precision="highest").astype(x.dtype)
        real, imaginary = jnp.unstack(response, axis=1)
        matrix = jnp.block([[real, imaginary], [-imaginary, real]])
        views = _shifts(transform.spectrum(row), 3, wide, (tall // 2, wide // 2))
        products = jnp.einsum(
            "vbhwc,vcf->vbhwf", jnp.concatenate(views, -1), jax.lax.collapse(matrix, 1, 3)
        )
        parts = products.reshape(*products.shape[:-1], 2, tall, features)
        terms = [widen(parts[:, :, tap : tap + height, :, :, tap]) for tap in range(tall)]
        total = sum(terms[1:], terms[0])
        total = jnp.stack(jnp.unstack(total.astype(x.dtype), axis=4), 1)
        return jnp.tensordot(transform.across.transpose(2, 3, 0, 1), total, axes=2)

    rows = _map_rows(filter_row, (transform.rows(x), transform.taps), shape)
    return jnp.moveaxis(jnp.tensordot(transform.down.transpose(2, 0, 1), rows, axes=2), 2, 0)


def _input_gradient(cotangent: jax.Array, kernel: jax.Array) -> jax.Array:
    return _convolve(cotangent, jnp.flip(kernel, (0, 1, 2, 3)).mT)


def _kernel_gradient(shape: tuple[int, ...], cotangent: jax.Array, x: jax.Array) -> jax.Array:
    """For a kernel of this `shape`."""
    transform = _Transform.of(x, shape)
    _, _, tall, wide, channels, features = shape

    def correlate_row(inputs: Rows) -> jax.Array:
        row, cotangent_row, taps = inputs
        left = _shifts(transform.spectrum(row), 3, wide, (tall // 2, wide // 2))
        right = _shifts(transform.spectrum(cotangent_row), 2, tall, (tall - 1, 0))[::-1]
        first, second = (jnp.concatenate(views, axis=-1) for views in (left, right))
        # The CPU transposes the first factor, so that is the thinner one.
        outer = functools.partial(widening_einsum, "vbhwc,vbhwf->vcf")
        blocks = outer(first, second) if channels <= features else outer(second, first).mT
        blocks = blocks.reshape(-1, wide, 2, channels, tall, 2, features)
        real = blocks[:, :, 0, :, :, 0] + blocks[:, :, 1, :, :, 1]
        imaginary = blocks[:, :, 0, :, :, 1] - blocks[:, :, 1, :, :, 0]
        spectrum, back = jnp.stack([real, imaginary], 1), taps.transpose(2, 3, 0, 1)
        return jnp.tensordot(back, spectrum, axes=2, precision="highest")

    rows = transform.rows(x), transform.rows(cotangent), transform.taps
    return _map_rows(correlate_row, rows, shape).sum(axis=0).transpose(0, 1, 4, 2, 3, 5)
