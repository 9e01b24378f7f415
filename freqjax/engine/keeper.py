"""What a run writes: its logs, its latest state, and the variables that validate best."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator, Mapping

from jax.sharding import Mesh
from ml_collections import ConfigDict

from freqjax import hosts
from freqjax.engine import recovery, signals
from freqjax.engine.checkpoints import Checkpoints, Info
from freqjax.engine.logs import Logs
from freqjax.engine.mesh import to_local
from freqjax.engine.read_errors import DamagedError
from freqjax.engine.step import State
from freqjax.engine.task import Task, Tree
from freqjax.errors import Stopped

_log = logging.getLogger(__name__)


def _rank(score: float | None) -> float:
    """A missing score, or one that is not a number, loses to every other."""
    return -math.inf if score is None or math.isnan(score) else score


class Keeper:
    """Every host calls its methods, and the first one holds the logs."""

    def __init__(
        self,
        task: Task,
        config: ConfigDict,
        mesh: Mesh,
        checkpoints: Checkpoints,
        check_lock: Callable[[], None],
    ) -> None:
        """`check_lock` raises if the work directory is no longer this run's."""
        self._task, self._config, self._mesh = task, config, mesh
        self._checkpoints, self._check_lock = checkpoints, check_lock
        self._best = recovery.best_so_far(checkpoints)
        self._logs: Logs | None = None

    @contextlib.contextmanager
    def writing(self, start: int) -> Iterator[None]:
        """Allows the other methods, for a run that goes on from step `start`."""
        with contextlib.ExitStack() as stack:
            workdir = self._checkpoints.workdir
            open_logs = functools.partial(Logs, workdir, start, f"val/{self._task.main_metric}")
            self._logs = hosts.together(lambda: open_logs() if hosts.is_first() else None)
            if self._logs:
                stack.callback(self._logs.close)
            with self._checkpoints.writing():
                yield

    def log(self, step: int, scalars: Mapping[str, float]) -> None:
        """Records scalars, and reports a save that has failed in the meantime."""
        if self._logs:
            self._logs.write(step, scalars)
        self._checkpoints.check()

    def save(self, step: int, state: State) -> None:
        """Starts a checkpoint. The logs go first, so that they reach at least as far."""
        self._check_lock()
        if self._logs:
            self._logs.upload()
        self._checkpoints.save("latest", self._info(step), **state._asdict())

    def catch_up(self, start: int, is_due: bool, state: State, request: signals.Request) -> int:
        """Before a run resumes, makes up a validation that was cut short or is out of date.

        If the validation data has changed, the best checkpoint is scored again on the new data.

        Returns:
            As `validate`.
        """
        best = self._best
        if best and best.facts.get("validation") != self._task.facts.get("validation"):
            try:
                self._best = self._scored_again(best, state.variables, request)
            except Stopped as stop:
                return stop.number
            if best.step != start:
                return self.validate(start, state.variables, request)
        if is_due and not self._has_validated(start):
            return self.validate(start, state.variables, request)
        return 0

    def validate(self, step: int, variables: Tree, request: signals.Request) -> int:
        """Scores the variables, and keeps them if they are the best.

        Returns:
            The number of a signal that has cut it short, on every host; else 0.
        """
        local = to_local(variables, self._mesh)
        try:
            scores = self._scores(local, request)
        except Stopped as stop:
            return stop.number
        if not scores:
            return 0
        score, best = scores[self._task.main_metric], self._best
        if _rank(score) > _rank(best.score if best else None) and (
            best is None or step > best.step
        ):
            self._best = self._info(step, score)
            self._checkpoints.save("best", self._best, variables=variables)
            self._checkpoints.wait()
        if self._logs:
            # After a signal the picture is left out. The other hosts hear of it with the next step.
            with hosts.stopping_on(lambda: request.number), contextlib.suppress(Stopped):
                self._logs.write_picture(step, "val/predictions", self._task.preview(*local))
        self.log(step, {f"val/{name}": value for name, value in scores.items()})
        _log.info("Step %d: validation %s %.4f", step, self._task.main_metric, score)
        return 0

    def _has_validated(self, step: int) -> bool:
        """Whether an earlier run's logs end with this step's scores."""
        last = hosts.gather(self._logs.last if self._logs else {})[0]
        return last.get("step") == step and "loss" not in last

    def _scores(self, local: tuple[Tree, Mesh], request: signals.Request) -> dict[str, float]:
        with hosts.stopping_on(signals.watch(request)):
            return self._task.validate(*local)

    def _scored_again(self, best: Info, shapes: Tree, request: signals.Request) -> Info:
        """The record of the best checkpoint with its score on today's validation data."""
        try:
            variables = self._checkpoints.read("best", best.step, variables=shapes)["variables"]
        except DamagedError as error:
            _log.warning("%s\nIt is passed over.", error)
            return dataclasses.replace(best, score=None)
        scores = self._scores(to_local(variables, self._mesh), request)
        score = scores.get(self._task.main_metric)
        _log.info("The best checkpoint, of step %d, scores %s on this data", best.step, score)
        return dataclasses.replace(best, score=score)

    def _info(self, step: int, score: float | None = None) -> Info:
        return Info(step, self._config.to_dict(), self._task.class_names, score, self._task.facts)
