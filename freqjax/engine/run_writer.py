"""What a run writes: its logs, its checkpoints, and the rows that callbacks get."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from freqjax import hosts
from freqjax.engine.callbacks import Callbacks
from freqjax.engine.checkpoints import Checkpoints, Info
from freqjax.engine.logs import Logs
from freqjax.engine.step import State
from freqjax.engine.task import Task


class RunWriter:
    """Every host calls these methods. Only the first writes logs and calls the callbacks."""

    def __init__(
        self,
        task: Task,
        record: dict[str, Any],
        checkpoints: Checkpoints,
        callbacks: Callbacks,
        check_lock: Callable[[], None],
    ) -> None:
        """`check_lock` raises if another run has taken over the work directory."""
        self._task, self._record, self._callbacks = task, record, callbacks
        self._checkpoints, self._check_lock = checkpoints, check_lock
        self._logs: Logs | None = None

    @contextlib.contextmanager
    def writing(self, start: int) -> Iterator[None]:
        """Opens the logs and the checkpoints, for a run that goes on from step `start`."""
        with contextlib.ExitStack() as stack:
            workdir = self._checkpoints.workdir
            open_logs = functools.partial(Logs, workdir, start, f"val/{self._task.main_metric}")
            self._logs = hosts.together(lambda: open_logs() if hosts.is_first() else None)
            if self._logs:
                stack.callback(self._logs.close)
            with self._checkpoints.writing():
                yield

    def log(self, step: int, scalars: Mapping[str, float]) -> None:
        """Records a row of scalars. Raises if a save has failed in the background."""
        if self._logs:
            self._logs.write(step, scalars)
            self._callbacks(step, scalars)
        self._checkpoints.check()

    def log_picture(self, step: int, name: str, draw_png: Callable[[], bytes]) -> None:
        """Adds a picture to TensorBoard. Only the first host draws it."""
        if self._logs:
            self._logs.write_picture(step, name, draw_png())

    def has_logged_validation(self, step: int) -> bool:
        """Whether the log that this run resumes ends with the validation scores of `step`."""
        last = hosts.gather(self._logs.last if self._logs else {})[0]
        return last.get("step") == step and "loss" not in last

    def save_latest(self, step: int, state: State, validations_since_best: int) -> None:
        """Starts a checkpoint. The logs are uploaded first, so that they never lag behind it."""
        self._check_lock()
        if self._logs:
            self._logs.upload()
        info = self._info(step, state, validations_since_best=validations_since_best)
        self._checkpoints.save("latest", info, **state.to_items())

    def save_best(self, step: int, state: State, score: float) -> Info:
        """Replaces the best checkpoint, and waits until it is written."""
        info = self._info(step, state, score=score)
        self._checkpoints.save("best", info, variables=state.for_inference)
        self._checkpoints.wait()
        return info

    def _info(self, step: int, state: State, **fields: Any) -> Info:
        return Info(
            step,
            self._record,
            self._task.class_names,
            facts=self._task.facts,
            is_average=state.average is not None,
            **fields,
        )
