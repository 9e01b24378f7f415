"""Brings each host's rows of the batches to its devices, ahead of the step that needs them."""

import collections
import time
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from freqjax.engine.mesh import batch_sharding
from freqjax.engine.task import Task, Tree

_AHEAD = 2


class Feed:
    """Global batches of `batch_size`, from `start` examples into a task's stream.

    `grain.experimental.device_put` is not used. It calls `jax.device_put`, which needs the whole
    batch on every host, whereas each host here reads only its own rows. It also takes only a Grain
    data set, and a task's batches may come from any generator.

    Attributes:
        waited: Seconds that the last `refill` spent waiting for the task's pipeline.
    """

    def __init__(self, task: Task, mesh: Mesh, batch_size: int, start: int) -> None:
        """Each host reads only the rows that its own devices hold."""
        self._mesh, self._sharding = mesh, batch_sharding(mesh)
        parts = self._sharding.addressable_devices_indices_map((batch_size,)).values()
        rows = sorted(row for part in parts if part for row in range(batch_size)[part[0]])
        self._batches = task.batches(batch_size, start, rows)
        self._ready: collections.deque[Tree] = collections.deque()
        self.waited = 0.0

    def refill(self) -> None:
        """Starts transfers until two batches are ready. Call it while the devices are busy."""
        self.waited = 0.0
        while len(self._ready) < _AHEAD:
            began = time.perf_counter()
            batch = next(self._batches)
            self.waited += time.perf_counter() - began
            self._ready.append(jax.tree.map(self._place, batch))

    def take(self) -> Tree:
        """The next batch."""
        if not self._ready:
            self.refill()
        return self._ready.popleft()

    def for_each_device(self, number: int) -> jax.Array:
        """An array `[devices]` in which each device's entry is the `number` that its host gave."""
        return self._place(np.full(len(self._mesh.local_devices), number, np.int32))

    def close(self) -> None:
        """Stops the pipeline."""
        self._batches.close()

    def _place(self, rows: Any) -> jax.Array:
        return jax.make_array_from_process_local_data(self._sharding, rows)
