"""Exact greedy non-maximum suppression, a tile of boxes at a time."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from freqjax.errors import InputError
from freqjax.ops.boxes import box_iou
from freqjax.ops.maps import on_any_mesh, widen
from freqjax.ops.select import top_indices
from freqjax.ops.xla import computed_once, sized_by_platform

# The boxes of a tile, and the rounds of suppression within it, in one pass of the loop.
_PASS = {"cpu": (256, 4), "default": (4096, 12)}


class _Boxes(NamedTuple):
    corners: jax.Array
    classes: jax.Array
    indices: jax.Array


class _State(NamedTuple):
    """The boxes `kept` so far, and a `guess` of which ones stay in the tile at `start`."""

    kept: _Boxes
    num_kept: jax.Array
    start: jax.Array
    guess: jax.Array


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
    if not len(boxes) or not max_outputs:
        return jnp.zeros(max_outputs, jnp.int32), jnp.zeros(max_outputs, bool)
    return _suppress(scores, boxes, classes, valid, iou_threshold, max_outputs=max_outputs)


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
    order, found = top_indices(scores, valid, len(boxes))
    ranked = _Boxes(jax.lax.stop_gradient(widen(boxes))[order], classes[order], order)
    search = functools.partial(_by_tiles, room=min(max_outputs, len(boxes)))
    kept, count = sized_by_platform(search, _PASS, ranked, found.sum(dtype=jnp.int32), threshold)
    return jnp.pad(kept, (0, max_outputs - len(kept))), jnp.arange(max_outputs) < count


def _covers(first: _Boxes, second: _Boxes, threshold: jax.Array) -> jax.Array:
    """[M, N]: which of the `first` boxes would suppress which of the `second`."""
    alike = first.classes[:, None] == second.classes[None]
    return alike & (box_iou(first.corners, second.corners) > threshold)


@computed_once  # Rounds that disagreed on an overlap might never settle.
def _covers_later(tile: _Boxes, threshold: jax.Array) -> jax.Array:
    return jnp.triu(_covers(tile, tile, threshold), 1)


def _by_tiles(
    sizes: tuple[int, int], ranked: _Boxes, total: jax.Array, threshold: jax.Array, *, room: int
) -> tuple[jax.Array, jax.Array]:
    """The indices [room] that are kept of the first `total` boxes, and how many those are.

    Greedy suppression within a tile is a fixed point, and each round settles a box or more. A tile
    that has not settled gets another pass. So there is one loop, and a GPU's host waits seldom.
    """
    size, rounds = min(sizes[0], len(ranked.indices)), sizes[1]
    slots = jnp.arange(size, dtype=jnp.int32)
    ranked = jax.tree.map(lambda x: jnp.concatenate([x, x[: -len(x) % size]]), ranked)

    def advance(state: _State) -> _State:
        kept, count, start, guess = state
        tile = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, size), ranked)
        filled = jnp.arange(room)[:, None] < count
        alive = (start + slots < total) & ~(_covers(kept, tile, threshold) & filled).any(axis=0)
        within = _covers_later(tile, threshold)
        guess &= alive
        for _ in range(rounds):
            before, guess = guess, alive & ~(within & guess[:, None]).any(axis=0)
        settled = (guess == before).all()
        added = guess & settled
        places = jnp.where(added, count + jnp.cumsum(added) - 1, room)
        kept = jax.tree.map(lambda old, new: old.at[places].set(new, mode="drop"), kept, tile)
        count += added.sum(dtype=jnp.int32)
        return _State(kept, count, jnp.where(settled, start + size, start), guess | settled)

    empty = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(room, *x.shape[1:])), ranked)
    first = _State(empty, 0 * total, 0 * total, slots < total)
    last = jax.lax.while_loop(
        lambda now: (now.start < total) & (now.num_kept < room), advance, first
    )
    return last.kept.indices, last.num_kept
