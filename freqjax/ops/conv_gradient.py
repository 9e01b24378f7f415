"""The gradient of a convolution's kernel as matmuls, which the CPU runs up to five times as fast.

The input is stacked with its horizontal shifts and the cotangent with its vertical ones, so that
their product holds every tap.
"""

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.ops.maps import widen
from freqjax.ops.xla import isolated, take_rows

_PIXELS_AT_ONCE = 4096  # With their taps, about what the cache holds.

Shifts = tuple[tuple[int, int], ...]  # Each a (dy, dx).


def kernel_gradient(
    x: jax.Array, cotangent: jax.Array, sides: tuple[int, ...], dilation: int
) -> jax.Array:
    """[B, H, W, C], [B, H, W, F] -> [*sides, C, F] in float32 or wider, at stride 1."""
    across, down = ((np.arange(side) - side // 2) * dilation for side in sides[::-1])
    factors = [(x, tuple((0, dx) for dx in across)), (cotangent, tuple((-dy, 0) for dy in down))]
    swapped = x.shape[-1] > cotangent.shape[-1]
    maps, shifts = zip(*(factors[::-1] if swapped else factors), strict=True)
    product = _shifted_products(*maps, shifts=shifts)
    blocks = (product.T if swapped else product).reshape(sides[1], x.shape[-1], sides[0], -1)
    return blocks.transpose(2, 0, 1, 3)


@isolated
def _shifted_products(*maps: jax.Array, shifts: tuple[Shifts, Shifts]) -> jax.Array:
    """Sums over the pixels of [B, H, W, C] and [B, H, W, F], a few rows at a time: [S*C, T*F]."""
    batch, height, width, _ = maps[0].shape
    if all(len(own) == 1 for own in shifts):
        return _outer_sum(*maps)
    passes = -(-height // max(_PIXELS_AT_ONCE // (batch * width), 1))
    count = -(-height // passes)

    def add_rows(number: jax.Array, total: jax.Array) -> jax.Array:
        stacks = (
            _stack(x, number * count, count=count, shifts=own)
            for x, own in zip(maps, shifts, strict=True)
        )
        return total + _outer_sum(*stacks)

    shape = [len(own) * x.shape[-1] for x, own in zip(maps, shifts, strict=True)]
    return jax.lax.fori_loop(0, passes, add_rows, widen(jnp.zeros_like(maps[0], shape=shape)))


@isolated
def _stack(x: jax.Array, first: jax.Array, *, count: int, shifts: Shifts) -> jax.Array:
    """Rows from `first` of [B, H, W, C], read at T shifts and zero outside: [B, count, W, T*C].

    One gather on all cores, where a concatenation of slices is two copies, the second on one core.
    """
    batch, height, width, channels = x.shape
    dy, dx = np.array(shifts, np.int32).T[:, None, None, None]
    shape = (batch, count, width, len(shifts))
    rows, columns = (jax.lax.broadcasted_iota(jnp.int32, shape, axis) for axis in (1, 2))
    rows, columns = rows + first + dy, columns + dx
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    taps = take_rows(x.reshape(batch, -1, channels), jnp.where(inside, rows * width + columns, 0))
    return jax.lax.collapse(jnp.where(inside[..., None], taps, 0), 3)


def _outer_sum(left: jax.Array, right: jax.Array) -> jax.Array:
    """[B, H, W, C] and [B, H, W, F] -> [C, F]. It copies `left`, which should be the thinner."""
    left, right = (widen(jax.lax.collapse(x, 0, 3)) for x in (left, right))
    return _transpose(left) @ right


@isolated
def _transpose(matrices: jax.Array) -> jax.Array:
    """On its own this is a blocked copy, several times as fast as inside a fused loop."""
    return matrices.mT
