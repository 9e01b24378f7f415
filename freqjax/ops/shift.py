"""The global shift of FCN+: a permutation that moves groups of channels across the map."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from numbers import Integral

import jax
import jax.numpy as jnp

from freqjax.errors import InputError, check_choice
from freqjax.ops.maps import on_any_mesh
from freqjax.ops.multilinear import contract
from freqjax.ops.xla import isolated, take_rows


@on_any_mesh
def global_shift(
    x: jax.Array, *, grid: Sequence[int] = (4, 4), portion: float = 0.5, wrap: str = "patches"
) -> jax.Array:
    """Gives each of n = rows * columns groups of channels a view of another part of the map.

    The last floor(portion * C) channels, rounded down to a multiple of n, form n consecutive
    groups. The others pass through; with too few channels for n groups, all do.

    Args:
        x: Features [..., H, W, C] of any dtype.
        grid: Patches as (rows, columns). A patch is H // rows by W // columns.
        portion: Share of the channels that move.
        wrap: "patches" is the authors' code: in group k, patch t (row-major) is a copy of patch
            (t + k) mod n, and rows and columns beyond the last whole patch stay put. "torus" is
            the paper's formula: group i * columns + j reads i patches down and j across, wrapping
            at the edges.

    Returns:
        A permutation of `x`.
    """
    check_choice("wrap", wrap, ("patches", "torus"))
    if x.ndim < 3:
        raise InputError(f"x must be [..., H, W, C], got {list(x.shape)}.")
    moved = shifted_channels(x.shape[-1], grid, portion)
    if moved == 0 or x.size == 0:
        return jnp.asarray(x)
    plan = _Plan(grid[0], grid[1], moved, wrap, direction=1)
    return _shift(x.reshape(-1, *x.shape[-3:]), plan).reshape(x.shape)


def shifted_channels(channels: int, grid: Sequence[int], portion: float) -> int:
    """How many of `channels` the shift moves."""
    is_pair = isinstance(grid, Sequence) and len(grid) == 2
    if not is_pair or not all(isinstance(side, Integral) and side > 0 for side in grid):
        raise InputError(f"grid must be two positive integers (rows, columns), got {grid!r}.")
    if not 0 <= portion <= 1:
        raise InputError(f"portion must lie between 0 and 1, got {portion}.")
    groups = grid[0] * grid[1]
    return int(portion * channels) // groups * groups


@dataclasses.dataclass(frozen=True)
class _Plan:
    rows: int
    columns: int
    moved: int
    wrap: str
    direction: int  # -1 undoes the shift.


def _move_group(x: jax.Array, group: int, plan: _Plan) -> jax.Array:
    """Where one group [B, H, W, D] goes. Both formulations take the permutation from here."""
    batch, height, width, depth = x.shape
    tall, wide = height // plan.rows, width // plan.columns
    if plan.wrap == "torus":
        down, across = divmod(group, plan.columns)
        return jnp.roll(x, (-plan.direction * down * tall, -plan.direction * across * wide), (1, 2))
    region = x[:, : plan.rows * tall, : plan.columns * wide]
    patches = region.reshape(batch, plan.rows, tall, plan.columns, wide, depth).swapaxes(2, 3)
    in_order = patches.reshape(batch, plan.rows * plan.columns, tall, wide, depth)
    rotated = jnp.roll(in_order, -plan.direction * group, axis=1).reshape(patches.shape)
    return jax.lax.dynamic_update_slice(x, rotated.swapaxes(2, 3).reshape(region.shape), (0,) * 4)


def _by_slices(x: jax.Array, plan: _Plan) -> jax.Array:
    kept = x.shape[-1] - plan.moved
    groups = jnp.split(x[..., kept:], plan.rows * plan.columns, axis=-1)
    moved = [_move_group(group, number, plan) for number, group in enumerate(groups)]
    return jnp.concatenate([x[..., :kept], *moved], axis=-1)


def _by_gather(x: jax.Array, plan: _Plan) -> jax.Array:
    """One gather of the longest runs of channels that move together."""
    batch, height, width, channels = x.shape
    run = math.gcd(channels, plan.moved // (plan.rows * plan.columns))
    runs = jnp.arange(height * width * channels // run).reshape(1, height, width, -1)
    sources = _by_slices(runs, dataclasses.replace(plan, moved=plan.moved // run))
    return _take(x.reshape(batch, -1, run), sources.ravel()).reshape(x.shape)


@isolated
def _take(rows: jax.Array, sources: jax.Array) -> jax.Array:
    return take_rows(rows, jnp.broadcast_to(sources, rows.shape[:2]))


@functools.partial(jax.jit, static_argnums=1)
def _permute(x: jax.Array, plan: _Plan) -> jax.Array:
    return jax.lax.platform_dependent(
        x,
        tpu=functools.partial(_by_slices, plan=plan),
        default=functools.partial(_by_gather, plan=plan),
    )


@functools.partial(jax.jit, static_argnums=1)
def _shift(x: jax.Array, plan: _Plan) -> jax.Array:
    """`_permute`, with the inverse permutation as its gradient."""
    inverse = dataclasses.replace(plan, direction=-plan.direction)
    return contract([functools.partial(_permute, plan=way) for way in (plan, inverse)], None, x)
