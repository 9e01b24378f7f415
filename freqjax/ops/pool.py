"""ResNet's max pooling."""

import functools
import itertools

import jax
import jax.numpy as jnp

from freqjax.ops.maps import Window, on_any_mesh
from freqjax.ops.multilinear import contract
from freqjax.ops.xla import isolated, take_rows


@on_any_mesh
def max_pool(x: jax.Array) -> jax.Array:
    """3 x 3 maximum at stride 2, padded by 1: [B, H, W, C] -> [B, ceil(H/2), ceil(W/2), C].

    As in PyTorch, the gradient goes to the first maximum of each window.
    """
    return _pool(x)


@jax.custom_jvp
def _pool(x: jax.Array) -> jax.Array:
    """XLA's windows are slow on the CPU, and their gradient serial, so that gets fused gathers."""
    return jax.lax.platform_dependent(x, cpu=_by_gathers, default=_by_windows)


def _by_windows(x: jax.Array) -> jax.Array:
    border = [(0, 0), (1, 1), (1, 1), (0, 0)]
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), border)


def _grid(shape: tuple[int, ...]) -> list[jax.Array]:
    return [jax.lax.broadcasted_iota(jnp.int32, shape[:3], axis) for axis in (1, 2)]


def _read(x: jax.Array, pixel: jax.Array) -> jax.Array:
    return take_rows(jax.lax.collapse(x, 1, 3), pixel)


def _taps(shape: tuple[int, ...]) -> list[jax.Array]:
    """The pixel that each tap of each window reads. One outside repeats its neighbour."""
    batch, height, width, _ = shape
    row, column = _grid((batch, -(-height // 2), -(-width // 2)))
    return [
        (2 * row + dy).clip(0, height - 1) * width + (2 * column + dx).clip(0, width - 1)
        for dy, dx in Window(3).offsets
    ]


@isolated
def _by_gathers(x: jax.Array) -> jax.Array:
    return functools.reduce(jnp.maximum, (_read(x, pixel) for pixel in _taps(x.shape)))


@isolated
def _winners(x: jax.Array, pooled: jax.Array) -> jax.Array:
    winner = jnp.zeros_like(pooled, jnp.int32)
    for pixel in reversed(_taps(x.shape)):
        winner = jnp.where(_read(x, pixel) == pooled, pixel[..., None], winner)
    return winner


@isolated
def _route(winners: jax.Array, cotangent: jax.Array, *, shape: tuple[int, ...]) -> jax.Array:
    """Pixel 2i lies in window i, and pixel 2i + 1 in window i + 1 too."""
    (row, column), (_, down, across, _) = _grid(shape), winners.shape
    own, terms = (row * shape[2] + column)[..., None], []
    for below, beside in itertools.product((0, 1), repeat=2):
        i, j = (row >> 1) + below, (column >> 1) + beside
        exists = (i < down) & (j < across)
        window = jnp.where(exists, i * across + j, 0)
        wins = exists[..., None] & (_read(winners, window) == own)
        terms.append(jnp.where(wins, _read(cotangent, window), 0))
    return sum(terms[1:], terms[0])


@isolated
def _select(tangent: jax.Array, x: jax.Array, pooled: jax.Array) -> jax.Array:
    """The value of `tangent` at the first maximum of each window of `x`."""
    winners = jax.lax.collapse(_winners(x, pooled), 1, 3)
    chosen = jnp.take_along_axis(jax.lax.collapse(tangent, 1, 3), winners, axis=1, mode="clip")
    return chosen.reshape(pooled.shape)


def _gradient(cotangent: jax.Array, x: jax.Array, pooled: jax.Array) -> jax.Array:
    """The transpose of `_select`."""
    return jax.lax.platform_dependent(
        x,
        pooled,
        cotangent,
        cpu=lambda x, pooled, cotangent: _route(_winners(x, pooled), cotangent, shape=x.shape),
        default=lambda x, _, cotangent: jax.vjp(_by_windows, x)[1](cotangent)[0],
    )


@_pool.defjvp
def _jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    pooled = _pool(*primals)
    return pooled, contract((_select, _gradient), None, *tangents, fixed=(*primals, pooled))
