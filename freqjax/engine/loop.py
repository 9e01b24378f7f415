"""The training loop."""

import contextlib
import dataclasses
import logging
import math

import jax
from ml_collections import ConfigDict

from freqjax.engine.checkpoints import Checkpoints, Info
from freqjax.engine.logs import Logs
from freqjax.engine.mesh import batch_sharding
from freqjax.engine.optimizer import make_optimizer, make_schedule
from freqjax.engine.plan import Plan
from freqjax.engine.progress import Progress
from freqjax.engine.step import State, Trainer
from freqjax.engine.task import Task, Tree

_log = logging.getLogger(__name__)


def train(
    task: Task, config: ConfigDict, plan: Plan, mesh: jax.sharding.Mesh, checkpoints: Checkpoints
) -> None:
    """Trains up to `plan.steps`, from the latest checkpoint if there is one."""
    trainer = Trainer(task, make_optimizer(config.optimizer, plan, task.role), mesh, config.seed)
    schedule = make_schedule(config.optimizer, plan)
    start, state = _starting_point(trainer, checkpoints)
    count = sum(array.size for array in jax.tree.leaves(state.variables["params"]))
    _log.info("%.2f M parameters on %d x %s", count / 1e6, mesh.size, jax.devices()[0].device_kind)

    def due(step: int, every: int) -> bool:
        return step == plan.steps or (every > 0 and step % every == 0)

    with contextlib.ExitStack() as stack:
        stack.enter_context(checkpoints.writing())
        logs = stack.enter_context(contextlib.closing(Logs(checkpoints.workdir, start)))
        keeper = _Keeper(task, config, mesh, checkpoints, logs)
        if start and due(start, config.train.eval_every) and not keeper.has_validated(start):
            keeper.validate(start, state.variables)
        if start >= plan.steps:
            _log.info("Training is complete. Raise train.steps to go on.")
            return
        batches = task.batches(plan.batch_size // plan.accumulate, start * plan.batch_size)
        stack.enter_context(contextlib.closing(batches))
        progress = stack.enter_context(contextlib.closing(Progress(plan, start)))
        for step in range(start + 1, plan.steps + 1):
            for index in range((step - 1) * plan.accumulate, step * plan.accumulate):
                batch = jax.device_put(next(batches), batch_sharding(mesh))
                state, scalars = trainer.step(state, batch, index)
                progress.add(step, scalars)
            if due(step, config.train.log_every):
                logs.write(step, progress.summary() | {"learning_rate": float(schedule(step - 1))})
            validating = due(step, config.train.eval_every)
            if validating or due(step, config.train.checkpoint_every):
                progress.collect()  # A state that is not finite must not be saved.
                keeper.save(step, state)
                if validating:
                    keeper.validate(step, state.variables)
                progress.skip_time()


def _starting_point(trainer: Trainer, checkpoints: Checkpoints) -> tuple[int, State]:
    if not checkpoints.steps():
        return 0, trainer.initial_state()
    step = checkpoints.steps()[-1]
    _log.info("Resuming from step %d", step)
    items = trainer.shapes._asdict().items()
    return step, State(*(checkpoints.read(step, name, shapes) for name, shapes in items))


@dataclasses.dataclass
class _Keeper:
    """Saves the latest state, and the variables that validate best."""

    task: Task
    config: ConfigDict
    mesh: jax.sharding.Mesh
    checkpoints: Checkpoints
    logs: Logs

    def save(self, step: int, state: State) -> None:
        self.checkpoints.save("latest", self._info(step), **state._asdict())

    def has_validated(self, step: int) -> bool:
        return self.logs.last.get("step") == step and "loss" not in self.logs.last

    def validate(self, step: int, variables: Tree) -> None:
        scores = self.task.validate(variables, self.mesh)
        if not scores:
            return
        score = scores[self.task.main_metric]
        self.checkpoints.wait()
        best = self.checkpoints.read_info("best").score if self.checkpoints.steps("best") else None
        if score > (-math.inf if best is None else best):
            self.checkpoints.save("best", self._info(step, score), variables=variables)
            self.checkpoints.wait()
        self.logs.write(step, {f"val/{name}": value for name, value in scores.items()})
        _log.info("Step %d: validation %s %.4f", step, self.task.main_metric, score)

    def _info(self, step: int, score: float | None = None) -> Info:
        return Info(step, self.config.to_dict(), self.task.class_names, score, self.task.facts)
