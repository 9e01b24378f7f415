"""The training loop."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import jax

from freqjax import hosts
from freqjax.engine import recovery, signals
from freqjax.engine.callbacks import Callback, Callbacks
from freqjax.engine.checkpoints import Checkpoints
from freqjax.engine.feed import Feed
from freqjax.engine.optimizer import Optimizer, OptimizerOptions, make_schedule
from freqjax.engine.plan import Plan
from freqjax.engine.progress import Progress
from freqjax.engine.run_writer import RunWriter
from freqjax.engine.step import State, Trainer
from freqjax.engine.task import Task
from freqjax.engine.validation import Validator
from freqjax.errors import InputError, Stopped

_log = logging.getLogger(__name__)


def train(
    task: Task,
    plan: Plan,
    optimizer: Optimizer,
    mesh: jax.sharding.Mesh,
    checkpoints: Checkpoints,
    *,
    record: dict[str, Any],
    callbacks: Sequence[Callback] = (),
    check_lock: Callable[[], None] = lambda: None,
) -> None:
    """Trains up to `plan.steps` or an early stop, from the latest checkpoint if there is one.

    Args:
        task: The data, model, loss and metric.
        plan: The length of the run, the batch size and the intervals.
        optimizer: Options for the built-in optimiser, or any optax transformation.
        mesh: All the devices of all hosts, every one of which makes this call.
        checkpoints: The work directory.
        record: Any JSON, which each checkpoint keeps as `Info.config`.
        callbacks: Each is called as `callback(step, scalars)` on the first host, for every row of
            the log. An exception in one is reported, and training goes on.
        check_lock: Raises if another run has taken over the work directory.

    Raises:
        Stopped: After saving, if a host got SIGTERM or Ctrl-C. A validation that this cuts short
            is made up when the run resumes.
    """
    _check_json(record)
    request = signals.StopRequest()
    writer = RunWriter(task, record, checkpoints, Callbacks(callbacks, request), check_lock)
    trainer = Trainer(task, plan, optimizer, mesh)
    start, state = recovery.starting_point(trainer, checkpoints)
    state = state or trainer.initial_state(task.load_pretrained)
    count = sum(array.size for array in jax.tree.leaves(state.variables["params"]))
    validator = Validator(task, plan, mesh, checkpoints, writer, request)
    with signals.deferred(request), writer.writing(start):
        _log.info(
            "%.2f M parameters on %d x %s", count / 1e6, mesh.size, jax.devices()[0].device_kind
        )
        end, signal = start, validator.resume(start, state) if start else 0
        if not signal and start >= plan.steps:
            _log.info("Training is complete. Raise train.steps or train.epochs to go on.")
        elif not signal and not validator.is_out_of_patience:
            has_validation = task.facts.get("validation") != ""
            feed = Feed(task, mesh, plan.batch_size // plan.accumulate, start * plan.batch_size)
            with contextlib.closing(feed), contextlib.closing(Progress(plan, start)) as progress:
                loop = _Loop(
                    trainer,
                    plan,
                    optimizer,
                    feed,
                    progress,
                    writer,
                    validator,
                    request,
                    has_validation,
                )
                end, signal = loop.run(start, state, str(checkpoints.workdir / "tensorboard"))
    if signal:
        _log.info("Saved step %d. Run the same command to go on.", end)
        raise Stopped(signal)
    if end < plan.steps:  # A warning, which Python shows even if logging is not set up.
        _log.warning("%s", validator.explain_early_stop(end))


def _check_json(record: dict[str, Any]) -> None:
    """Otherwise the run would fail only at its first checkpoint."""
    try:
        json.dumps(record)
    except TypeError as error:
        raise InputError(f"Checkpoints cannot keep this run's settings: {error}.") from error


@dataclasses.dataclass
class _Loop:
    trainer: Trainer
    plan: Plan
    optimizer: Optimizer
    feed: Feed
    progress: Progress
    writer: RunWriter
    validator: Validator
    stop_request: signals.StopRequest
    has_validation: bool
    compiled_shapes: set[tuple[Any, ...]] = dataclasses.field(default_factory=set)

    def run(self, start: int, state: State, trace_dir: str) -> tuple[int, int]:
        """Returns the step at which it ended, and the signal that ended it or else 0."""
        plan, progress = self.plan, self.progress
        first_traced, last_traced = plan.profile_steps or (0, 0)
        with contextlib.ExitStack() as trace:
            for step in range(start + 1, plan.steps + 1):
                if step == first_traced and hosts.is_first():
                    trace.enter_context(jax.profiler.trace(trace_dir))
                state = self._advance(step, state)
                if step == last_traced:
                    progress.collect()
                    trace.close()
                if plan.is_due(step, plan.log_every):
                    self.writer.log(step, progress.summary() | self._learning_rate(step))
                validating = plan.is_due(step, plan.eval_every)
                if validating or progress.stop_signal or plan.is_due(step, plan.checkpoint_every):
                    progress.collect()  # A state that is not finite must not be saved.
                    self.writer.save_latest(step, state, self.validator.since_best)
                    if progress.stop_signal and step < plan.steps:
                        return step, progress.stop_signal
                    if validating and self.has_validation:
                        with progress.validating():
                            signal = self.validator.validate(step, state)
                        if signal or self.validator.is_out_of_patience:
                            return step, signal
                    progress.restart_clock()
        return step, 0

    def _learning_rate(self, step: int) -> dict[str, float]:
        """Only the built-in optimiser's rate is known."""
        if not isinstance(self.optimizer, OptimizerOptions):
            return {}
        return {"learning_rate": float(make_schedule(self.optimizer, self.plan.steps)(step - 1))}

    def _advance(self, step: int, state: State) -> State:
        """A signal travels with the step's scalars, so all hosts learn of it at the same step."""
        done = (step - 1) * self.plan.accumulate
        for number in range(done + 1, done + self.plan.accumulate + 1):
            batch, rng_seed = self.feed.take(), self.trainer.rng_seed(number)
            stop_requests = self.feed.for_each_device(self.stop_request.number)
            shapes = tuple(array.shape for array in jax.tree.leaves(batch))
            is_new = shapes not in self.compiled_shapes
            self.compiled_shapes.add(shapes)
            with self.progress.compiling() if is_new else contextlib.nullcontext():
                state, scalars = self.trainer.step(state, batch, rng_seed, stop_requests)
            self.feed.refill()
            self.progress.add(step, scalars, self.feed.waited)
        if jax.process_count() == 1:  # No other host has to agree, so it stops at once.
            self.progress.stop_signal = self.stop_request.number
        return state
