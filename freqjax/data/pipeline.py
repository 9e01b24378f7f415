"""Grain pipelines over any random-access source."""

import contextlib
import os
from collections.abc import Callable, Generator, Sequence
from typing import Any

import grain
import numpy as np

Augment = Callable[[Any, np.random.Generator], Any]

_THREADS = min(os.cpu_count() or 1, 16)


def training_batches(
    source: Any,
    augment: Augment,
    *,
    seed: int,
    batch_size: int,
    start: int = 0,
) -> Generator[Any, None, None]:
    """Endless batches, reshuffled each epoch, from position `start` of the stream.

    Which example stands at a position, and the generator that augments it, depend only on `seed`
    and that position.
    """
    return _prefetched(
        _stream(source, augment, seed)[start:].batch(batch_size, drop_remainder=True)
    )


def grouped_batches(
    groups: Sequence[tuple[Any, Augment]], *, seed: int, batch_size: int, start: int = 0
) -> Generator[Any, None, None]:
    """As `training_batches`, with each batch from one (source, augment), in turns by their sizes.

    `start` must be a multiple of `batch_size`.
    """
    batches = [
        _stream(source, augment, seed + index).batch(batch_size, drop_remainder=True)
        for index, (source, augment) in enumerate(groups)
    ]
    mixed = grain.MapDataset.mix(batches, [len(source) for source, _ in groups])
    return _prefetched(mixed[start // batch_size :])


def _stream(source: Any, augment: Augment, seed: int) -> grain.MapDataset:
    return grain.MapDataset.source(source).seed(seed).shuffle().repeat().random_map(augment)


def each_example(source: Any) -> Generator[Any, None, None]:
    """Every example once, in order."""
    return _prefetched(grain.MapDataset.source(source))


def _prefetched(dataset: grain.MapDataset) -> Generator[Any, None, None]:
    options = grain.ReadOptions(num_threads=_THREADS, prefetch_buffer_size=_THREADS)
    with contextlib.closing(iter(dataset.to_iter_dataset(options))) as iterator:
        yield from iterator
