"""Runs a stream of examples of a few shapes through a model, in batches over every device."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from freqjax import hosts

Tag = TypeVar("Tag")
Inputs = Sequence[np.ndarray]


def run_batched(
    forward: Callable[..., Any], examples: Iterable[tuple[Inputs, Tag]], mesh: Mesh, batch_size: int
) -> Iterator[tuple[Tag, Any]]:
    """Turns (inputs, tag) into (tag, outputs in NumPy). Order is kept within a shape.

    `batch_size` is rounded up to a multiple of the devices, which stay one batch ahead of the host.
    """
    batch_size = -(-batch_size // mesh.size) * mesh.size
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))
    tags: Sequence[Tag] = ()
    outputs = None
    for batch in _by_shape(examples, batch_size):
        hosts.check_stop()
        inputs, new_tags = zip(*batch, strict=True)
        full = inputs + inputs[:1] * (batch_size - len(inputs))
        started = forward(*jax.device_put(list(map(np.stack, zip(*full, strict=True))), sharding))
        yield from _rows(tags, outputs)
        tags, outputs = new_tags, started
    yield from _rows(tags, outputs)


def _by_shape(
    examples: Iterable[tuple[Inputs, Tag]], batch_size: int
) -> Iterator[list[tuple[Inputs, Tag]]]:
    waiting = collections.defaultdict(list)
    for inputs, tag in examples:
        shapes = tuple(array.shape for array in inputs)
        waiting[shapes].append((inputs, tag))
        if len(waiting[shapes]) == batch_size:
            yield waiting.pop(shapes)
    yield from waiting.values()


def _rows(tags: Sequence[Tag], outputs: Any) -> Iterator[tuple[Tag, Any]]:
    leaves, structure = jax.tree.flatten(jax.device_get(outputs))
    for index, tag in enumerate(tags):
        yield tag, jax.tree.unflatten(structure, [leaf[index] for leaf in leaves])
