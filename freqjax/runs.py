"""Starting, resuming and opening runs: where a task meets the engine."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from freqjax import engine, hosts
from freqjax.config import flatten, make_config
from freqjax.errors import InputError
from freqjax.tasks import TASKS
from freqjax.tasks.base import BaseTask, automatic_dtype

_LOCAL = ("data.cache_dir", "data.path")  # Keys that may differ between hosts.
# Keys that a resumed run may change.
_ADJUSTABLE = (
    *_LOCAL,
    "eval.batch_size",
    "model.backbone.remat",
    "train.profile_steps",
    "train.checkpoint_every",
    "train.eval_every",
    "train.fsdp",
    "train.log_every",
    "train.steps",
)


def train(config: ConfigDict, workdir: str | Path) -> None:
    """Trains into `workdir`, or resumes the run that is there. Every host of a run calls it."""
    config = make_config(config)
    hosts.check_alike(
        "their configs", {k: v for k, v in flatten(config).items() if k not in _LOCAL}
    )
    mesh = engine.make_mesh(config.train.fsdp)
    plan = engine.Plan.of(config, mesh)
    checkpoints = engine.Checkpoints(workdir)
    _check_same_experiment(checkpoints, config)  # Before the data, which may take long.
    task = hosts.first_then_rest(lambda: TASKS[config.task].for_training(config))
    size = len(task.data(config.data.train_split))
    hosts.check_alike("their training data", (size, task.class_names, task.facts))
    for key in ("path", "cache_dir"):  # So that the run can be opened from any directory.
        if os.path.exists(path := os.path.expanduser(config.data[key])):
            config.data[key] = os.path.abspath(path)
    with engine.exclusive(checkpoints.workdir) as check_lock:
        earlier = _check_same_experiment(checkpoints, config)
        if earlier and earlier.class_names != task.class_names:
            raise InputError(
                f"{workdir} was trained on the classes {earlier.class_names}, but the data now has "
                f"{task.class_names}. Use a new --workdir."
            )
        engine.train(task, config, plan, mesh, checkpoints, check_lock)


def dry_run(config: ConfigDict, platform: str, devices: int) -> str:
    """Lowers the training step for `devices` of a `platform`, and reports its costs."""
    config = make_config(config)
    if config.model.dtype == "auto":
        config.model.dtype = automatic_dtype(platform)
    mesh = engine.abstract_mesh(devices, config.train.fsdp)
    plan, task = engine.Plan.of(config, mesh), TASKS[config.task].without_data(config)
    costs, _ = engine.lower_step(task, config, plan, mesh, task.blank_example(), platform)
    lines = {
        "Lowered for": f"{devices} x {platform} in {config.model.dtype}",
        "Mesh": ", ".join(f"{axis} {size}" for axis, size in mesh.shape.items()),
        "Schedule": f"{plan.steps} steps of {plan.batch_size} examples",
        "Parameters": f"{costs.parameters / 1e6:.2f} M",
        "Batch for each device": f"{plan.batch_size // plan.accumulate // devices}",
        "FLOPs for each device": f"{costs.flops / 1e9:.1f} G a step",
        "State bytes for each device": f"{costs.variable_bytes / 1e6:.1f} MB of variables, "
        f"{costs.optimizer_bytes / 1e6:.1f} MB of optimiser",
    }
    return "\n".join(f"{name}: {value}" for name, value in lines.items())


def _check_same_experiment(
    checkpoints: engine.Checkpoints, config: ConfigDict
) -> engine.Info | None:
    """Returns the newest checkpoint's record, if there is one."""
    earlier, workdir = hosts.by_first(lambda: engine.newest_info(checkpoints)), checkpoints.workdir
    if earlier is None:
        return None
    before, now = flatten(make_config(earlier.config)), flatten(config)
    changes = [
        f"  {key}: {before.get(key)!r} there, {value!r} now"
        for key, value in now.items()
        if before.get(key) != value and key not in _ADJUSTABLE
    ]
    if changes:
        title = f"{workdir} holds another experiment. Use a new --workdir, or restore these keys:"
        raise InputError("\n".join([title, *changes]))
    return earlier


@dataclasses.dataclass(frozen=True)
class Run:
    """A checkpoint, ready to evaluate on the `mesh` of this host's devices."""

    task: BaseTask
    variables: dict[str, Any]
    mesh: jax.sharding.Mesh
    step: int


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
    mesh = engine.make_mesh()
    opened: list[tuple[BaseTask, Any]] = []  # A second try must be quick, or it is outrun again.

    def read(kind: str, found: int) -> Run:
        if not opened:
            info = checkpoints.read_info(kind, found)
            config = make_config(info.config, overrides)
            task = TASKS[config.task](config, info.class_names, **info.facts)
            opened.append(
                (task, engine.with_shardings(jax.eval_shape(task.init, jax.random.key(0)), mesh))
            )
        variables = checkpoints.read(kind, found, variables=opened[0][1])["variables"]
        return Run(opened[0][0], *engine.to_local(variables, mesh), found)

    return engine.read_live(checkpoints, step, read)


def load(workdir: str | Path, *, step: int | str | None = None) -> Any:
    """A predictor from a work directory: its latest checkpoint, a given step, or "best"."""
    run = open_run(workdir, step)
    return run.task.predictor(run.variables, run.mesh)
