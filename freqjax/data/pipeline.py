"""Grain pipelines over any random-access source."""

import contextlib
import os
from collections.abc import Callable, Generator
from typing import Any

import grain
import numpy as np

_THREADS = min(os.cpu_count() or 1, 16)


def training_batches(
    source: Any,
    augment: Callable[[Any, np.random.Generator], Any],
    *,
    seed: int,
    batch_size: int,
    start: int = 0,
) -> Generator[Any, None, None]:
    """Endless batches, reshuffled each epoch, from position `start` of the stream.

    Which example stands at a position, and the generator that augments it, depend only on `seed`
    and that position.
    """
    stream = grain.MapDataset.source(source).seed(seed).shuffle().repeat().random_map(augment)
    return _prefetched(stream[start:].batch(batch_size, drop_remainder=True))


def each_example(source: Any) -> Generator[Any, None, None]:
    """Every example once, in order."""
    return _prefetched(grain.MapDataset.source(source))


def _prefetched(dataset: grain.MapDataset) -> Generator[Any, None, None]:
    options = grain.ReadOptions(num_threads=_THREADS, prefetch_buffer_size=_THREADS)
    with contextlib.closing(iter(dataset.to_iter_dataset(options))) as iterator:
        yield from iterator
