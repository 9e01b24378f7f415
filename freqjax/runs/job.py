"""A prepared task as the engine sees it."""

import dataclasses
import functools
import io
from collections.abc import Generator, Sequence
from typing import Any

from jax.sharding import Mesh

from freqjax import reporting
from freqjax.data import digests
from freqjax.data.splits import content_digest
from freqjax.reporting.display import spaced_indices
from freqjax.runs.starting_weights import StartingWeights
from freqjax.tasks.base import Batch, Stream, Task, Variables


class Job:
    """Implements `engine.Task`."""

    def __init__(self, task: Task[Any], stream: Stream, weights: StartingWeights) -> None:
        """`task` must be prepared."""
        self._task, self._stream, self._weights = task, stream, weights
        self.class_names, self.main_metric = task.class_names, task.main_metric
        self.init, self.loss = task.init, task.loss
        self.role, self.layers_above = task.role, task.layers_above

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        """The task's record, the held-out examples' names, and a digest of how it validates."""
        task, split = self._task, self._task.splits.validation
        protocol = dataclasses.asdict(dataclasses.replace(task.inference, batch_size=1))
        digest = split and digests.of_value((content_digest(task.splits[split]), protocol))
        return task.record.to_json() | {
            "held_out": task.splits.held_out_names,
            "validation": digest,
        }

    def load_pretrained(self, variables: Variables) -> Variables:
        """Puts the starting weights in."""
        return self._weights.put_into(variables, self._task)

    def batches(
        self, batch_size: int, start: int, rows: Sequence[int]
    ) -> Generator[Batch, None, None]:
        """The task's batches, in this run's order."""
        return self._task.batches(self._stream, batch_size, start, rows)

    def validate(self, variables: Variables, mesh: Mesh) -> dict[str, float]:
        """The scalar scores on the validation split, if there is one."""
        if not (split := self._task.splits.validation):
            return {}
        scores = self._task.evaluate(variables, mesh, split)
        scalars = {name: value for name, value in scores.items() if isinstance(value, float)}
        repeated = self._task.splits.count_trained_on(split)
        return scalars | ({"num_trained_on": repeated} if repeated else {})

    def preview(self, variables: Variables, mesh: Mesh) -> bytes:
        """A PNG of a few evenly spaced validation examples."""
        task, file = self._task, io.BytesIO()
        data, predict = task.data(task.splits.validation), task.predictor(variables, mesh)
        picture = reporting.FOR_TASK[task.name].picture(predict, data, spaced_indices(len(data)))
        picture.save(file, "PNG")
        return file.getvalue()
