"""The contractions of `windows` as matmuls and static slices, for matrix units.

The map is cut into T x T tiles with their halo, U = T + halo a side. A tile's taps become a
banded [(sT)^2, U^2] matrix, which multiplies its [U^2, C] features. The other two contractions
are the transposes of that product.
"""

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.ops.maps import Window, widen
from freqjax.ops.xla import widening_einsum

_TILE = 8


def _cut(x: jax.Array, axis: int, count: int, tile: int, halo: int) -> jax.Array:
    """Replaces `axis` by (count, tile + halo) overlapping tiles, zero outside; halo <= tile."""
    border = [(0, 0)] * x.ndim
    border[axis] = (halo // 2, (count + 1) * tile - x.shape[axis] - halo // 2)
    blocks = jnp.pad(x, border).reshape(*x.shape[:axis], count + 1, tile, *x.shape[axis + 1 :])
    own = jax.lax.slice_in_dim(blocks, 0, count, axis=axis)
    following = jax.lax.slice_in_dim(blocks, 1, count + 1, axis=axis)
    overlap = jax.lax.slice_in_dim(following, 0, halo, axis=axis + 1)
    return jnp.concatenate([own, overlap], axis=axis + 1)


def _product(coarse: jax.Array, taps: jax.Array, window: Window) -> jax.Array:
    """`blend`, in float32 or wider."""
    (batch, height, width, _), (size, dilation, scale) = coarse.shape, window
    halo = 2 * window.reach
    tile = max(_TILE, halo)
    down, across = -(-height // tile), -(-width // tile)
    wide = widen(coarse).dtype
    # Float32 features keep float32 products; bfloat16 ones take a single pass.
    precision = "highest" if coarse.dtype == wide else None

    features = _cut(_cut(coarse, 2, across, tile, halo), 1, down, tile, halo)
    border = np.array([(0, 0), (0, down * tile - height), (0, across * tile - width), (0, 0)])
    taps = jnp.pad(taps.astype(coarse.dtype), scale * border)
    taps = taps.reshape(batch, down, tile, scale, across, tile, scale, size, size)
    read = np.arange(tile)[:, None, None] + dilation * np.arange(size)[:, None]
    band = jnp.asarray(read == np.arange(tile + halo), coarse.dtype)
    banded = jnp.einsum("niyajxbpq,ypu,xqv->nijyaxbuv", taps, band, band, precision=precision)
    fine = widening_einsum("nijyaxbuv,niujvc->niyajxbc", banded, features, precision)
    fine = fine.reshape(batch, down * tile * scale, across * tile * scale, coarse.shape[-1])
    return fine[:, : height * scale, : width * scale]


def blend(coarse: jax.Array, taps: jax.Array, *, window: Window) -> jax.Array:
    """Contracts over the window, giving `fine`."""
    return _product(coarse, taps, window).astype(coarse.dtype)


def correlate(coarse: jax.Array, fine: jax.Array, *, window: Window) -> jax.Array:
    """Contracts over the channels, giving `taps`."""
    taps = jnp.zeros_like(widen(fine), shape=(*fine.shape[:-1], window.size**2))
    return jax.vjp(lambda taps: _product(coarse, taps, window), taps)[1](widen(fine))[0]


def spread(fine: jax.Array, taps: jax.Array, *, window: Window) -> jax.Array:
    """Contracts over the fine pixels that read each position, giving `coarse`."""
    coarse = jnp.zeros_like(fine[:, :: window.scale, :: window.scale])
    return jax.vjp(lambda coarse: _product(coarse, taps, window), coarse)[1](widen(fine))[0]
