"""Validation during training: which checkpoint is the best, and when to stop early."""

import contextlib
import dataclasses
import json
import logging
import math

import numpy as np
from jax.sharding import Mesh

from freqjax import hosts
from freqjax.engine import recovery, signals
from freqjax.engine.checkpoints import Checkpoints, Info
from freqjax.engine.mesh import to_local
from freqjax.engine.plan import Plan
from freqjax.engine.read_errors import DamagedError
from freqjax.engine.run_writer import RunWriter
from freqjax.engine.step import State
from freqjax.engine.task import Task, Tree
from freqjax.errors import Stopped

_log = logging.getLogger(__name__)


def _rank(score: float | None) -> float:
    """A missing score, or one that is not a number, loses to every other."""
    return -math.inf if score is None or math.isnan(score) else score


@dataclasses.dataclass
class Validator:
    """Scores the model and keeps the best checkpoint. Every host calls it, and all agree.

    Orbax's `BestN` policy is not used, because it ranks checkpoints by the scores they were saved
    with, which no longer compare once the validation data or protocol has changed. It would also
    write every validated model, only to delete most of them.

    Attributes:
        since_best: Validations in a row that have not beaten the best score.
    """

    task: Task
    plan: Plan
    mesh: Mesh
    checkpoints: Checkpoints
    writer: RunWriter
    stop_request: signals.StopRequest
    since_best: int = dataclasses.field(default=0, init=False)

    def __post_init__(self) -> None:
        """Finds the best checkpoint so far. Call it before the checkpoints are opened to write."""
        self._best = recovery.best_so_far(self.checkpoints)

    @property
    def is_out_of_patience(self) -> bool:
        """Whether training should stop early."""
        return 0 < self.plan.patience <= self.since_best

    def explain_early_stop(self, step: int) -> str:
        """Why training has ended at `step`, and how to go on."""
        best = f" The best checkpoint is of step {self._best.step}." if self._best else ""
        return (
            f"Stopped early at step {step}: {self.task.main_metric} has not improved in "
            f"{self.since_best} validation(s).{best} To go on, raise train.patience above "
            f"{self.since_best} or set it to 0."
        )

    def resume(self, start: int, state: State) -> int:
        """Restores `since_best`, and makes up a validation that was cut short or is out of date.

        If the validation data or protocol has changed, the best checkpoint and `state` are both
        scored again, and `since_best` starts again from 0.

        Returns:
            As `validate`.
        """
        if self.task.facts.get("validation") == "":
            return 0
        if self._best and not self._is_comparable(self._best):
            try:
                self._best = self._scored_again(self._best, state.for_inference)
            except Stopped as stop:
                return stop.number
        latest = hosts.by_first(lambda: self.checkpoints.read_info("latest", start))
        if not self._is_comparable(latest):
            return 0 if self._best and self._best.step == start else self.validate(start, state)
        # A checkpoint is saved before its step is validated, so its count leaves that one out.
        self.since_best = latest.validations_since_best
        if self.writer.has_logged_validation(start):
            self._count_validation(start)
        elif self.plan.is_due(start, self.plan.eval_every):
            return self.validate(start, state)
        return 0

    def validate(self, step: int, state: State) -> int:
        """Scores the state, logs the scores, and saves it if it is the best.

        Returns:
            The number of a signal that has cut it short, on every host; else 0.
        """
        local = to_local(state.for_inference, self.mesh)
        try:
            scores = self._scores(local)
        except Stopped as stop:
            return stop.number
        if not scores:
            if self.plan.patience:
                _log.warning("There is no validation data, so train.patience cannot stop this run.")
            return 0
        score, best = scores[self.task.main_metric], self._best
        is_better = _rank(score) > _rank(best.score if best else None)
        if is_better and (best is None or step > best.step):
            self._best = self.writer.save_best(step, state, score)
        self._count_validation(step)
        # After a signal the picture is left out. The other hosts hear of it with the next step.
        with hosts.stopping_on(lambda: self.stop_request.number), contextlib.suppress(Stopped):
            self.writer.log_picture(step, "val/predictions", lambda: self.task.preview(*local))
        self.writer.log(step, {f"val/{name}": value for name, value in scores.items()})
        _log.info("Step %d: validation %s %.4f", step, self.task.main_metric, score)
        return 0

    def _count_validation(self, step: int) -> None:
        """The best checkpoint lies ahead of `step` if a damaged one has set the run back."""
        self.since_best = 0 if self._best and self._best.step >= step else self.since_best + 1

    def _is_comparable(self, info: Info) -> bool:
        """Whether a checkpoint was written under today's validation data and protocol."""
        # Compared as JSON, in which a tuple has become a list.
        today = json.loads(json.dumps(self.task.facts.get("validation")))
        return bool(info.facts.get("validation") == today)

    def _scores(self, local: tuple[Tree, Mesh]) -> dict[str, float]:
        """The first host's scores, so that no rounding can make hosts decide differently."""
        with hosts.stopping_on(signals.watch(self.stop_request)):
            scores = self.task.validate(*local)
        return hosts.gather({name: np.asarray(x).item() for name, x in scores.items()})[0]

    def _scored_again(self, best: Info, shapes: Tree) -> Info:
        """The record of the best checkpoint, with the score that it gets today."""
        try:
            variables = self.checkpoints.read("best", best.step, variables=shapes)["variables"]
        except DamagedError as error:
            _log.warning("%s\nThe next validation will replace it.", error)
            return dataclasses.replace(best, score=None)
        score = self._scores(to_local(variables, self.mesh)).get(self.task.main_metric)
        _log.info(
            "Validation has changed. The best checkpoint, of step %d, now scores %s",
            best.step,
            score,
        )
        return dataclasses.replace(best, score=score)
