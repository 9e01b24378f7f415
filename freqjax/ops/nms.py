"""Exact greedy non-maximum suppression, a tile of boxes at a time."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from freqjax.errors import InputError
from freqjax.ops.boxes import box_iou
from freqjax.ops.maps import on_any_mesh, widen
from freqjax.ops.select import top_indices

_TILE = 256


class _Boxes(NamedTuple):
    corners: jax.Array
    classes: jax.Array
    indices: jax.Array

    def tile(self, number: jax.Array) -> "_Boxes":
        return _Boxes(*(jax.lax.dynamic_slice_in_dim(x, number * _TILE, _TILE) for x in self))


_State = tuple[jax.Array, _Boxes, jax.Array]  # The next tile, the kept boxes and their count.


@functools.partial(jax.jit, static_argnames="max_outputs")
def nms(
    boxes: jax.Array,
    scores: jax.Array,
    *,
    iou_threshold: float,
    max_outputs: int,
    classes: jax.Array | None = None,
    valid: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Keeps each box that no kept box of higher score overlaps by more than `iou_threshold`.

    It takes one image; use `jax.vmap` for a batch. The work stops at `max_outputs` boxes.

    Args:
        boxes: [N, 4] as (x0, y0, x1, y1).
        scores: [N], compared as float32. Ties go to the lower index, and NaN counts as not valid.
        iou_threshold: An overlap of exactly this much does not suppress.
        max_outputs: Length of the result.
        classes: Integers [N]. Boxes of different classes leave each other alone.
        valid: Booleans [N] that are false for padding.

    Returns:
        int32 indices [max_outputs] in order of score, 0 in spare slots, and which are valid.
    """
    classes = jnp.zeros(scores.shape, jnp.int32) if classes is None else classes
    valid = jnp.ones(scores.shape, bool) if valid is None else valid.astype(bool)
    if boxes.shape[1:] != (4,) or {scores.shape, classes.shape, valid.shape} != {boxes.shape[:1]}:
        raise InputError(
            f"nms takes one image: boxes [N, 4], and scores, classes and valid [N]; got "
            f"{[list(x.shape) for x in (boxes, scores, classes, valid)]}. Use jax.vmap for a batch."
        )
    if max_outputs < 0:
        raise InputError(f"max_outputs must not be negative, got {max_outputs}.")
    if not len(boxes):
        return jnp.zeros(max_outputs, jnp.int32), jnp.zeros(max_outputs, bool)
    return _suppress(scores, boxes, classes, valid, iou_threshold, max_outputs=max_outputs)


def _whole_tiles(count: int) -> int:
    return max(-(-count // _TILE), 1) * _TILE


@on_any_mesh
def _suppress(
    scores: jax.Array,
    boxes: jax.Array,
    classes: jax.Array,
    valid: jax.Array,
    threshold: float,
    *,
    max_outputs: int,
) -> tuple[jax.Array, jax.Array]:
    order, found = top_indices(scores, valid, _whole_tiles(len(boxes)))
    ranked = _Boxes(jax.lax.stop_gradient(widen(boxes))[order], classes[order], order)
    total = found.sum(dtype=jnp.int32)
    slots = jnp.arange(_TILE, dtype=jnp.int32)

    def covers(earlier: _Boxes, later: _Boxes) -> jax.Array:
        alike = earlier.classes[:, None] == later.classes
        return alike & (box_iou(earlier.corners, later.corners) > threshold)

    def unfinished(state: _State) -> jax.Array:
        number, _, count = state
        return (number * _TILE < total) & (count < max_outputs)

    def add_tile(state: _State) -> _State:
        number, kept, count = state
        tile = ranked.tile(number)

        def against_kept(index: jax.Array, alive: jax.Array) -> jax.Array:
            filled = index * _TILE + slots < count
            return alive & ~(covers(kept.tile(index), tile) & filled[:, None]).any(axis=0)

        alive = jax.lax.fori_loop(
            0, -(-count // _TILE), against_kept, number * _TILE + slots < total
        )
        alive = _settle(alive, covers(tile, tile) & (slots[:, None] < slots))
        places = jnp.where(alive, count + jnp.cumsum(alive) - 1, len(kept.indices))
        kept = jax.tree.map(lambda old, new: old.at[places].set(new, mode="drop"), kept, tile)
        return number + 1, kept, count + alive.sum(dtype=jnp.int32)

    room = _whole_tiles(max_outputs)
    empty = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(room, *x.shape[1:])), ranked)
    _, kept, count = jax.lax.while_loop(unfinished, add_tile, (0 * total, empty, 0 * total))
    return kept.indices[:max_outputs], jnp.arange(max_outputs) < count


def _settle(alive: jax.Array, covers: jax.Array) -> jax.Array:
    """Greedy suppression within a tile, as a fixed point. Each round settles a box or more."""

    def advance(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        keep = alive & ~(covers & state[0][:, None]).any(axis=0)
        return keep, (keep != state[0]).any()

    return jax.lax.while_loop(lambda state: state[1], advance, (alive, alive.any()))[0]
