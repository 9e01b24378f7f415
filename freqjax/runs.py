"""Starting, resuming and opening runs: where a task meets the engine."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from freqjax import engine
from freqjax.config import flatten, make_config
from freqjax.errors import InputError
from freqjax.tasks import TASKS
from freqjax.tasks.base import BaseTask

# Keys that a resumed run may change.
_ADJUSTABLE = (
    "data.cache_dir",
    "data.path",
    "eval.batch_size",
    "train.checkpoint_every",
    "train.eval_every",
    "train.fsdp",
    "train.log_every",
    "train.steps",
)


def train(config: ConfigDict, workdir: str | Path) -> None:
    """Trains into `workdir`, or resumes the run that is there."""
    config = make_config(config)
    mesh = engine.make_mesh(config.train.fsdp)
    plan = engine.Plan.of(config, mesh)
    checkpoints = engine.Checkpoints(workdir)
    earlier = checkpoints.read_info() if checkpoints.steps() else None
    if earlier:
        _check_same_experiment(make_config(earlier.config), config, workdir)
    task = TASKS[config.task].for_training(config)
    if earlier and earlier.class_names != task.class_names:
        raise InputError(
            f"{workdir} was trained on the classes {earlier.class_names}, but the data now has "
            f"{task.class_names}. Use a new --workdir."
        )
    for key in ("path", "cache_dir"):  # So that the run can be opened from any directory.
        if os.path.isdir(folder := os.path.expanduser(config.data[key])):
            config.data[key] = os.path.abspath(folder)
    engine.train(task, config, plan, mesh, checkpoints)


def _check_same_experiment(earlier: ConfigDict, config: ConfigDict, workdir: str | Path) -> None:
    before, now = flatten(earlier), flatten(config)
    changes = [
        f"  {key}: {before.get(key)!r} there, {value!r} now"
        for key, value in now.items()
        if before.get(key) != value and key not in _ADJUSTABLE
    ]
    if changes:
        title = f"{workdir} holds another experiment. Use a new --workdir, or restore these keys:"
        raise InputError("\n".join([title, *changes]))


@dataclasses.dataclass(frozen=True)
class Run:
    """A checkpoint, ready to evaluate."""

    task: BaseTask
    variables: dict[str, Any]
    step: int
    mesh: jax.sharding.Mesh


def open_run(
    workdir: str | Path, step: int | str | None = None, overrides: Mapping[str, str] | None = None
) -> Run:
    """Opens a checkpoint (a step, "best", or by default the latest) on every local device."""
    for key in overrides or {}:
        if not key.startswith(("eval.", "data.", "model.dtype")):
            raise InputError(
                f"{key} is fixed by training; only eval.*, data.* and model.dtype vary."
            )
    checkpoints = engine.Checkpoints(workdir)
    info = checkpoints.read_info(step)
    config = make_config(info.config, overrides)
    task = TASKS[config.task](config, info.class_names, **info.facts)
    mesh = engine.make_mesh()
    shapes = engine.with_shardings(jax.eval_shape(task.init, jax.random.key(0)), mesh)
    return Run(task, checkpoints.read(info.step, "variables", shapes), info.step, mesh)


def load(workdir: str | Path, *, step: int | str | None = None) -> Any:
    """A predictor from a work directory: its latest checkpoint, a given step, or "best"."""
    run = open_run(workdir, step)
    return run.task.predictor(run.variables, run.mesh)
