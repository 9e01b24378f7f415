"""Correlation volumes [..., Hs, Ws, Ht, Wt, C], which pair every source and target cell."""

import math

import jax
import jax.numpy as jnp

from freqjax.errors import InputError
from freqjax.ops.maps import on_any_mesh, widen, with_rank
from freqjax.ops.xla import widening_einsum

Size = jax.Array | tuple[int, int]  # (height, width), or one for each image, [B, 2].

_MUTUAL_EPSILON = 1e-5


@on_any_mesh
def correlation(source: jax.Array, target: jax.Array) -> jax.Array:
    """Dot products of [..., Hs, Ws, C] and [..., Ht, Wt, C]: [..., Hs, Ws, Ht, Wt, 1], widened."""
    if min(source.ndim, target.ndim) < 3 or (*source.shape[:-3], source.shape[-1]) != (
        *target.shape[:-3],
        target.shape[-1],
    ):
        raise InputError(
            "The two maps [..., H, W, C] may differ in H and W only; got "
            f"{list(source.shape)} and {list(target.shape)}."
        )
    return widening_einsum("...ijc,...klc->...ijkl", source, target)[..., None]


@on_any_mesh
def mutual_filter(volume: jax.Array) -> jax.Array:
    """Scales each score by its share of the best of its source cell, and of its target cell."""
    # Three axes: on jax 0.10, the CPU runtime can crash in a reduction of a rank-7 array, and a
    # last axis of 1 keeps it from vectorising.
    planes = jnp.moveaxis(widen(volume), -1, -5)
    scores = planes.reshape(
        [math.prod(planes.shape[a:b]) for a, b in ((0, -4), (-4, -2), (-2, None))]
    )
    forward, backward = (
        scores / (scores.max(axis, keepdims=True) + _MUTUAL_EPSILON) for axis in (2, 1)
    )
    return jnp.moveaxis((scores * (forward * backward)).reshape(planes.shape), -5, -1)


def swap_images(volume: jax.Array) -> jax.Array:
    """[..., Hs, Ws, Ht, Wt, C] -> [..., Ht, Wt, Hs, Ws, C]."""
    return jnp.moveaxis(volume, (-5, -4), (-3, -2))


def check_volume(volume: jax.Array, *points: jax.Array) -> None:
    """Refuses all but a volume [B, Hs, Ws, Ht, Wt, 1] and sets of points [B, N, 2]."""
    shapes = {array.shape for array in points}
    if (
        volume.ndim != 6
        or volume.shape[-1] != 1
        or len(shapes) > 1
        or any(len(shape) != 3 or shape[::2] != (len(volume), 2) for shape in shapes)
    ):
        raise InputError(
            "The volume must be [B, Hs, Ws, Ht, Wt, 1] and points [B, N, 2]; got "
            f"{[list(array.shape) for array in (volume, *points)]}."
        )


def to_cells(points: jax.Array, size: Size, grid: tuple[int, ...]) -> jax.Array:
    """Pixels [B, N, 2] as (x, y) -> cells, whose centres are whole numbers.

    The edges of an image of this `size` are the grid's.
    """
    return widen(points) / image_sides(size) * with_rank(jnp.array(grid[::-1]), points) - 0.5


def image_sides(size: Size) -> jax.Array:
    """(height, width) or [B, 2] of them -> (width, height) as [1 or B, 1, 2], to scale points."""
    return jnp.asarray(size).reshape(-1, 1, 2)[..., ::-1]


def bilinear_weights(cells: jax.Array, grid: tuple[int, ...], reach: int = 0) -> list[jax.Array]:
    """For `cells` [..., 2], clamped to the grid: weights on its rows [..., H] and columns [..., W].

    With `reach`, the grid's axes are padded by that many cells on each side.
    """
    weights = []
    for at, side in zip((cells[..., 1:], cells[..., :1]), grid, strict=True):
        gaps = at.clip(0, side - 1) - with_rank(jnp.arange(-reach, side + reach), at)
        weights.append(jnp.maximum(1 - abs(gaps), 0))
    return weights


def read_at(maps: jax.Array, cells: jax.Array) -> jax.Array:
    """Bilinear reads of [B, H, W, ...] at `cells` [B, N, 2] -> [B, N, ...], widened."""
    rows, columns = bilinear_weights(cells, maps.shape[1:3])
    weights = rows[..., :, None] * columns[..., None, :]
    return jnp.einsum("bnyx,byx...->bn...", weights, widen(maps), precision="highest")
