"""Which ground-truth box each anchor or proposal overlaps most."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from freqjax.ops.boxes import box_iou
from freqjax.ops.xla import computed_once, sized_by_platform

_CHUNK = {"cpu": 8, "default": 128}  # Ground-truth boxes whose overlaps are in memory at once.


class Match(NamedTuple):
    """Each of these is [A], for A candidates.

    Attributes:
        box: The box of highest IoU, the first on ties, and 0 if none overlaps.
        iou: That overlap.
        is_best: Some box overlaps this candidate, and no other candidate more.
    """

    box: jax.Array
    iou: jax.Array
    is_best: jax.Array

    @classmethod
    def of(cls, iou: jax.Array) -> Self:
        """From the overlaps [G, A], where G may be 0."""
        highest = iou.max(axis=0, initial=0)
        rows = jnp.arange(len(iou), dtype=jnp.int32)[:, None]
        index = jnp.where(iou == highest[None], rows, len(iou)).min(axis=0, initial=len(iou))
        # Without the second test, a row of zeros would make every candidate a best one.
        is_best = (iou == iou.max(axis=1, keepdims=True)) & (iou > 0)
        return cls(index, highest, is_best.any(axis=0))

    def labels(
        self, low: float, high: float, *, promote: bool = False
    ) -> tuple[jax.Array, jax.Array]:
        """Positives, from `high` up and with `promote` every best one; negatives, below `low`."""
        positive = (self.iou >= high) | (self.is_best & promote)
        return positive, (self.iou < low) & ~positive


@jax.jit
def match_boxes(truth: jax.Array, valid: jax.Array, candidates: jax.Array) -> Match:
    """Matches `candidates` [A, 4] to the `valid` [G] boxes of `truth` [G, 4].

    Memory holds the overlaps of a chunk of boxes. If there is more than one chunk, time grows with
    the last valid box, not with the padding.
    """
    truth = jnp.where(valid[:, None], truth, 0)
    used = jnp.where(valid, jnp.arange(len(valid), dtype=jnp.int32) + 1, 0).max(initial=0)

    def in_chunks(size: int, truth: jax.Array, candidates: jax.Array) -> Match:
        if len(truth) <= size:
            return Match.of(_overlaps(truth, candidates))
        chunks = jnp.pad(truth, [(0, -len(truth) % size), (0, 0)]).reshape(-1, size, 4)

        def add_chunk(number: jax.Array, match: Match) -> Match:
            new = Match.of(_overlaps(chunks[number], candidates))
            index = jnp.where(new.iou > match.iou, new.box + number * size, match.box)
            return Match(index, jnp.maximum(new.iou, match.iou), match.is_best | new.is_best)

        nothing = Match.of(box_iou(truth[:0], candidates))
        return jax.lax.fori_loop(0, -(-used // size), add_chunk, nothing)

    return sized_by_platform(in_chunks, _CHUNK, truth, candidates)


_overlaps = computed_once(box_iou)  # Ties are tested by equality.
