"""The training loop."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable

import jax
from ml_collections import ConfigDict

from freqjax import hosts
from freqjax.engine import recovery, signals
from freqjax.engine.checkpoints import Checkpoints
from freqjax.engine.feed import Feed
from freqjax.engine.keeper import Keeper
from freqjax.engine.optimizer import make_optimizer, make_schedule
from freqjax.engine.plan import Plan
from freqjax.engine.progress import Progress
from freqjax.engine.step import State, Trainer
from freqjax.engine.task import Task
from freqjax.errors import Stopped

_log = logging.getLogger(__name__)


def train(
    task: Task,
    config: ConfigDict,
    plan: Plan,
    mesh: jax.sharding.Mesh,
    checkpoints: Checkpoints,
    check_lock: Callable[[], None] = lambda: None,
) -> None:
    """Trains up to `plan.steps`, from the latest checkpoint if there is one.

    Raises:
        Stopped: After saving, if a host got SIGTERM or Ctrl-C. A validation that this cuts short
            is made up when the run resumes.
    """
    trainer = Trainer(task, make_optimizer(config.optimizer, plan, task.role), mesh, config.seed)
    start, state = recovery.starting_point(trainer, checkpoints)
    count = sum(array.size for array in jax.tree.leaves(state.variables["params"]))
    keeper = Keeper(task, config, mesh, checkpoints, check_lock)
    with signals.deferred() as request, keeper.writing(start):
        _log.info(
            "%.2f M parameters on %d x %s", count / 1e6, mesh.size, jax.devices()[0].device_kind
        )
        end, signal = start, 0
        if start:
            is_due = plan.is_due(start, config.train.eval_every)
            signal = keeper.catch_up(start, is_due, state, request)
        if not signal and start >= plan.steps:
            _log.info("Training is complete. Raise train.steps to go on.")
        elif not signal:
            feed = Feed(task, mesh, plan.batch_size // plan.accumulate, start * plan.batch_size)
            with contextlib.closing(feed), contextlib.closing(Progress(plan, start)) as progress:
                loop = _Loop(trainer, config, plan, feed, progress, keeper, request)
                end, signal = loop.run(start, state, str(checkpoints.workdir / "tensorboard"))
    if signal:
        _log.info("Saved step %d. Run the same command to go on.", end)
        raise Stopped(signal)


@dataclasses.dataclass
class _Loop:
    trainer: Trainer
    config: ConfigDict
    plan: Plan
    feed: Feed
    progress: Progress
    keeper: Keeper
    request: signals.Request

    def run(self, start: int, state: State, trace_dir: str) -> tuple[int, int]:
        """Returns the step at which it ended, and the signal that ended it early or else 0."""
        options, is_due = self.config.train, self.plan.is_due
        schedule = make_schedule(self.config.optimizer, self.plan)
        first_traced, last_traced = options.profile_steps or (0, 0)
        with contextlib.ExitStack() as trace:
            for step in range(start + 1, self.plan.steps + 1):
                if step == first_traced and hosts.is_first():
                    trace.enter_context(jax.profiler.trace(trace_dir))
                state = self._advance(step, state)
                if step == last_traced:
                    self.progress.collect()
                    trace.close()
                if is_due(step, options.log_every):
                    rate = float(schedule(step - 1))
                    self.keeper.log(step, self.progress.summary() | {"learning_rate": rate})
                validating = is_due(step, options.eval_every)
                if validating or self.progress.signal or is_due(step, options.checkpoint_every):
                    self.progress.collect()  # A state that is not finite must not be saved.
                    self.keeper.save(step, state)
                    if self.progress.signal and step < self.plan.steps:
                        return step, self.progress.signal
                    if validating and (
                        signal := self.keeper.validate(step, state.variables, self.request)
                    ):
                        return step, signal
                    self.progress.skip_time()
        return step, 0

    def _advance(self, step: int, state: State) -> State:
        """A signal travels with the step's scalars, so all hosts learn of it at the same step."""
        for index in range((step - 1) * self.plan.accumulate, step * self.plan.accumulate):
            votes = self.feed.vote(self.request.number)
            state, scalars = self.trainer.step(
                state, self.feed.take(), self.trainer.draw(index), votes
            )
            self.feed.refill()
            self.progress.add(step, scalars, self.feed.waited)
        if jax.process_count() == 1:  # It has nobody to agree with.
            self.progress.signal = self.request.number
        return state
