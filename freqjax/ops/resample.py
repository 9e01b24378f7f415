"""Bilinear resampling at learnt offsets, one offset for each group of channels."""

import functools
import itertools
import operator

import jax
import jax.numpy as jnp

from freqjax.errors import InputError
from freqjax.ops.maps import as_batch, on_any_mesh, widen
from freqjax.ops.multilinear import contract
from freqjax.ops.xla import isolated, sum_channels, take_rows

Corners = list[jax.Array]  # One [B, H, W*G] array for each of the four pixels that are blended.
Sources = tuple[jax.Array, Corners, Corners]  # A cotangent, indices and weights.


@on_any_mesh
@jax.jit
def resample(x: jax.Array, offsets: jax.Array) -> jax.Array:
    """Reads each block of C/G consecutive channels at its own displaced position.

    out[Y, X, block g] = x[Y + dy, X + dx, block g], interpolated bilinearly. Positions are clamped
    to the map, and a clamped coordinate has no gradient.

    Args:
        x: Features [..., H, W, C].
        offsets: [..., H, W, G, 2] as (dx, dy), in pixels. G must divide C.

    Returns:
        [..., H, W, C] in the dtype of `x`. Coordinates and sums are float32 or wider.
    """
    batch, height, width, channels = as_batch(x, "x").shape
    groups = offsets.shape[-2] if offsets.ndim > 1 else 0
    if offsets.shape != (*x.shape[:-1], groups, 2) or groups < 1 or channels % groups:
        raise InputError(
            f"For x {list(x.shape)}, offsets must be {list(x.shape[:-1])} + [G, 2] with a G that "
            f"divides {channels}; got {list(offsets.shape)}."
        )
    offsets = widen(offsets).reshape(batch, height, width, groups, 2)
    indices, weights = [], []
    for (line, down), (column, across) in itertools.product(
        _brackets(offsets[..., 1], axis=1), _brackets(offsets[..., 0], axis=2)
    ):
        index = (line * width + column) * groups + jnp.arange(groups)[None, None, None]
        indices.append(index.reshape(batch, height, width * groups))
        weights.append((down * across).reshape(batch, height, width * groups))
    rows = x.reshape(batch, height * width * groups, channels // groups)
    contractions = _weighted_sum, _rows_gradient, _weights_gradient
    return contract(contractions, None, rows, weights, fixed=(indices,)).reshape(x.shape)


def _brackets(offset: jax.Array, axis: int) -> list[tuple[jax.Array, jax.Array]]:
    """The (pixel, weight) on either side of each displaced position along `axis`."""
    size = offset.shape[axis]
    origin = jax.lax.broadcasted_iota(jnp.int32, offset.shape, axis)
    offset = jnp.clip(offset, -size, size)
    whole = jnp.floor(offset)  # Split before adding the origin, which would round the fraction.
    clamped = (offset <= -origin) | (offset >= size - 1 - origin)
    fraction = jnp.where(clamped, 0, offset - whole)
    lower = origin + whole.astype(jnp.int32)
    return [
        (jnp.clip(lower, 0, size - 1), 1 - fraction),
        (jnp.clip(lower + 1, 0, size - 1), fraction),
    ]


@isolated
def _weighted_sum(rows: jax.Array, weights: Corners, indices: Corners) -> jax.Array:
    """Weighted sums of rows: [B, H*W*G, D] -> [B, H, W*G, D]."""
    terms = (
        widen(take_rows(rows, i)) * w[..., None] for i, w in zip(indices, weights, strict=True)
    )
    return functools.reduce(operator.add, terms).astype(rows.dtype)


@isolated
def _weights_gradient(cotangent: jax.Array, rows: jax.Array, indices: Corners) -> Corners:
    corners = jnp.stack(indices, axis=2)
    products = widen(take_rows(rows, corners)) * cotangent[:, :, None]
    return list(jnp.unstack(sum_channels(products, corners >= 0), axis=2))


@jax.vmap
def _scatter(total: jax.Array, sources: Sources) -> jax.Array:
    cotangent, indices, weights = sources
    updates = (jnp.stack(weights)[..., None] * cotangent[None]).astype(total.dtype)
    return total.at[jnp.stack(indices)].add(updates, mode="promise_in_bounds")


def _scatter_by_line(total: jax.Array, sources: Sources) -> jax.Array:
    """The CPU writes a scatter's updates out first; one line of them stays in cache."""

    def add_line(line: jax.Array, total: jax.Array) -> jax.Array:
        take = functools.partial(jax.lax.dynamic_index_in_dim, index=line, axis=1, keepdims=False)
        return _scatter(total, jax.tree.map(take, sources))

    return jax.lax.fori_loop(0, sources[0].shape[1], add_line, total)


def _rows_gradient(cotangent: jax.Array, weights: Corners, indices: Corners) -> jax.Array:
    zeros = jnp.zeros_like(widen(jax.lax.collapse(cotangent, 1, 3)))
    total = jax.lax.platform_dependent(
        zeros, (cotangent, indices, weights), cpu=_scatter_by_line, default=_scatter
    )
    return total.astype(cotangent.dtype)
