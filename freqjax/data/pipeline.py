"""Grain pipelines over any random-access source."""

import contextlib
import os
from collections.abc import Callable, Generator, Hashable, Sequence
from typing import Any

import grain
import numpy as np

from freqjax import hosts

Augment = Callable[[Any, np.random.Generator], Any]

_ENDLESS = 2**48
_MAX_THREADS = 16


def training_batches(
    groups: Sequence[tuple[Any, Augment]],
    *,
    seed: int,
    batch_size: int,
    start: int = 0,
    rows: Sequence[int] | None = None,
) -> Generator[Any, None, None]:
    """Endless batches, reshuffled each epoch, from position `start` of the stream.

    Which example stands at a position, and the generator that augments it, depend only on `seed`
    and that position.

    Args:
        groups: Each is a source and its augmentation. A batch comes from one of them, in turns by
            their sizes.
        seed: Of the order and the augmentation.
        batch_size: Over all hosts.
        start: With several groups, a multiple of `batch_size`.
        rows: The part of each batch to read; by default all of it.
    """
    rows = range(batch_size) if rows is None else rows
    first, offset = divmod(start, batch_size)

    def batches(index: int, source: Any, augment: Augment) -> grain.MapDataset:
        stream = (
            grain.MapDataset.source(source)
            .seed(seed + index)
            .shuffle()
            .repeat()
            .random_map(augment)
        )
        own = grain.MapDataset.range(_ENDLESS).map(
            lambda n: stream[offset + n // len(rows) * batch_size + rows[n % len(rows)]]
        )
        return own.batch(len(rows), drop_remainder=True)

    each = [batches(index, *group) for index, group in enumerate(groups)]
    return _prefetched(grain.MapDataset.mix(each, [len(source) for source, _ in groups])[first:])


def own_examples(
    source: Any, shapes: Sequence[Hashable] | None = None
) -> Generator[tuple[int, Any], None, None]:
    """This host's share of the (index, example). Between them the hosts see each one once.

    Given the examples' `shapes`, each host gets only a few of them to compile.
    """
    share = hosts.share(len(source)) if shapes is None else hosts.share_by_kind(shapes)
    if share:
        yield from _prefetched(grain.MapDataset.source(share).map(lambda n: (n, source[n])))


def _prefetched(dataset: grain.MapDataset) -> Generator[Any, None, None]:
    threads = min(_usable_cpus(), _MAX_THREADS)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
    with contextlib.closing(iter(dataset.to_iter_dataset(options))) as iterator:
        yield from iterator


def _usable_cpus() -> int:
    """Under SLURM or `taskset`, a process may use only some of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
