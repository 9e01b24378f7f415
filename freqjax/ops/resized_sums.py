"""Sums over a resized map, without holding all of it."""

import functools
import itertools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from freqjax.ops.resize import interpolation_matrix
from freqjax.ops.xla import take_rows

_VALUES_AT_ONCE = 2**17  # Of each image, in a band that stays in a CPU's cache.

Sums = TypeVar("Sums")
Summing = Callable[[jax.Array, jax.Array, int], Sums]

_recomputed = functools.partial(
    jax.checkpoint, policy=jax.checkpoint_policies.save_only_these_names("kept")
)


def keep(x: jax.Array) -> jax.Array:
    """Marks a small array that the backward pass of `sum_over_resized` should not recompute."""
    return checkpoint_name(x, "kept")


def sum_over_resized(function: Summing[Sums], x: jax.Array, other: jax.Array, *, fill: int) -> Sums:
    """`function` of [B, h, w, C] resized bilinearly to the size of `other` [B, H, W].

    It gets some pixels of both in any arrangement, and the axis of the channels, which `other`
    lacks. It returns sums to which pixels of `fill` add nothing. It runs again in the backward
    pass, but for what it marks with `keep`, so the resized map is never stored.
    """
    return jax.lax.platform_dependent(
        x,
        other,
        cpu=functools.partial(_by_bands, function, fill),
        default=functools.partial(_by_cells, function, fill),
    )


def _cells(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Groups the pixels of a resized axis. Group i lies between source pixels i - 1 and i.

    Returns:
        Each group's pixels [source + 1, S], with -1 in spare slots, and their weights
        [2, source + 1, S] on those two.
    """
    positions = (np.arange(target) + 0.5) * source / target + 0.5
    groups = positions.astype(int)
    slots = np.arange(target) - np.searchsorted(groups, groups)
    pixels = np.full((source + 1, slots.max() + 1), -1, np.int32)
    pixels[groups, slots] = np.arange(target)
    shares = (positions - groups)[pixels]
    shares[0], shares[-1] = 1, 0  # Beyond the map's edge, that edge is repeated.
    return pixels, np.stack([1 - shares, shares])


def _by_cells(function: Summing[Sums], fill: int, x: jax.Array, other: jax.Array) -> Sums:
    """The pixels between four of `x` are a broadcast of those, which XLA fuses into the sums."""
    (rows, down), (columns, across) = map(_cells, x.shape[1:3], other.shape[1:])
    for pixels in (rows.ravel(), columns.ravel()):  # Whole lines, since a TPU pays for each index.
        lines = take_rows(other, jnp.broadcast_to(np.maximum(pixels, 0), (len(x), len(pixels))))
        other = jnp.where((pixels >= 0)[None, :, None], lines, fill).mT
    other = other.reshape(len(x), *rows.shape, *columns.shape)

    @_recomputed
    def on_cells(x: jax.Array, down: jax.Array, across: jax.Array) -> Sums:
        padded = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        terms = [
            padded[:, i : i + len(rows), None, j : j + len(columns), None]
            * (down[i, :, :, None, None] * across[j][None, None])[None, ..., None]
            for i, j in itertools.product((0, 1), repeat=2)
        ]
        return function(sum(terms[1:], terms[0]), other, -1)  # [B, h + 1, S, w + 1, S, C]

    return on_cells(x, jnp.asarray(down, x.dtype), jnp.asarray(across, x.dtype))


def _by_bands(function: Summing[Sums], fill: int, x: jax.Array, other: jax.Array) -> Sums:
    """A band of rows at a time, with the columns last so that few channels still fill a vector."""
    (batch, height, width), channels = other.shape, x.shape[-1]
    across = jnp.asarray(interpolation_matrix(x.shape[2], width).T, x.dtype)
    down = interpolation_matrix(x.shape[1], height)

    def on_band(matrix: jax.Array, rows: jax.Array, other: jax.Array) -> Sums:
        lines = jnp.matmul(rows, across, precision="highest")
        matrix = jnp.broadcast_to(matrix, (batch, *matrix.shape))
        band = jnp.matmul(matrix, jax.lax.collapse(lines, 2), precision="highest")
        return function(band.reshape(batch, -1, channels, width), other, 2)

    bands = -(-height // max(_VALUES_AT_ONCE // (channels * width), 16))
    spare = -height % bands
    blocks = np.pad(down, [(0, spare), (0, 0)], "edge").reshape(bands, -1, x.shape[1])
    used = blocks.sum(axis=1) > 0
    first = used.argmax(axis=1)
    span = (x.shape[1] - used[:, ::-1].argmax(axis=1) - first).max()
    rows = np.minimum(first, x.shape[1] - span)[:, None] + np.arange(span)
    other = jnp.pad(other, [(0, 0), (0, spare), (0, 0)], constant_values=fill)
    parts = (
        jnp.asarray(np.take_along_axis(blocks, rows[:, None], axis=2), x.dtype),
        x.mT[:, rows].swapaxes(0, 1),
        other.reshape(batch, bands, -1, width).swapaxes(0, 1),
    )
    each = jax.lax.map(_recomputed(lambda part: on_band(*part), prevent_cse=False), parts)
    return jax.tree.map(lambda sums: sums.sum(axis=0), each)
