"""Starting, resuming and opening runs: where a task meets the engine."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from freqjax import engine, exports, hosts, weights
from freqjax.config import flatten, inherit_crowds, make_config, refuse_unused
from freqjax.data import digests
from freqjax.data.intensity import FULL_RANGE
from freqjax.engine.placement import fingerprint, place
from freqjax.errors import InputError
from freqjax.tasks import TASKS
from freqjax.tasks.base import BaseTask, Variables
from freqjax.tasks.finetuning import EarlierRun, check_backbone
from freqjax.tasks.history import NEW_MODEL, History
from freqjax.tasks.intensity import check_split, settle_range
from freqjax.tasks.splits import data_exists, data_root

_log = logging.getLogger(__name__)
_LOCAL = ("data.cache_dir", "data.path")  # Keys that may differ between hosts.
# Keys that a resumed run may change.
_ADJUSTABLE = (
    *_LOCAL,
    "data.allow_changes",
    "data.check_intensity",
    "data.ignore_class",
    "eval.batch_size",
    "model.backbone.remat",
    "train.profile_steps",
    "train.checkpoint_every",
    "train.eval_every",
    "train.fsdp",
    "train.init_from",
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
    _check_workdir(checkpoints)
    resumed = _check_same_experiment(checkpoints, config)  # Before the data, which may take long.
    read = _read_earlier_run if config.train.init_from else _read_backbone_weights
    read_once: Callable[[], Any] = functools.cache(lambda: read(config))
    history = NEW_MODEL
    if resumed:
        history = dataclasses.replace(History.read(resumed.facts, resumed.config), resumed=True)
    # Only a new run needs weights. A wrong data path is reported first, without any download.
    elif all(hosts.gather(data_exists(config.data.path))):
        start = read_once()
        history = start.history if config.train.init_from else history
    task = hosts.first_then_rest(lambda: prepare_task(config, history))
    if config.train.init_from:
        task.earlier_run = read_once
    else:
        task.backbone_weights = read_once
    known = task.class_names, task.facts, config.data.intensity_range
    hosts.check_alike("their training data", digests.of_value(known))
    make_paths_absolute(config)
    with engine.exclusive(checkpoints.workdir) as check_lock:
        earlier = _check_same_experiment(checkpoints, config)
        if (earlier and earlier.facts) != (resumed and resumed.facts):
            raise InputError(f"Another run has just written to {workdir}. Run the command again.")
        if earlier and earlier.class_names != task.class_names:
            raise InputError(
                f"{workdir} was trained on the classes {earlier.class_names}, but the data now has "
                f"{task.class_names}. Use a new --workdir."
            )
        engine.train(task, config, plan, mesh, checkpoints, check_lock)


def default_workdir(config_name: str, data_path: str) -> str:
    """runs/CONFIG-DATA. A data set that finds another one's run there gets a suffix."""
    place = Path(data_path.rpartition(":")[2]).expanduser().resolve()
    plain = f"runs/{Path(config_name).stem}-{place.stem}"
    if not data_path:
        return plain
    own = f"{plain}-{digests.of_value(str(data_root(data_path)))[:6]}"
    earlier = engine.newest_info(engine.Checkpoints(plain))
    other = earlier.config["data"]["path"] if earlier else data_path
    is_taken = data_exists(other) and data_root(other) != data_root(data_path)  # If gone, it moved.
    return own if is_taken or os.path.isdir(own) else plain


def _check_workdir(checkpoints: engine.Checkpoints) -> None:
    """Refuses a folder whose model a new run would hide or replace."""

    def check() -> None:
        workdir = checkpoints.workdir
        advice = f"Use a new --workdir, with --config.train.init_from={workdir} to start from it."
        if exports.is_export(workdir) and (workdir / exports.WEIGHTS).exists():
            raise InputError(f"{workdir} holds an export, which cannot be resumed. {advice}")
        if not checkpoints.steps() and checkpoints.steps("best"):
            raise InputError(
                f"{workdir} has lost checkpoints/latest, and its best checkpoint lacks the "
                f"optimiser's state that resuming needs. {advice}"
            )

    hosts.by_first(check)


def make_paths_absolute(config: ConfigDict) -> None:
    """So that a stored config can be opened from any directory."""
    for key in ("path", "cache_dir"):
        if os.path.exists(path := os.path.expanduser(config.data[key])):
            config.data[key] = os.path.abspath(path)


def prepare_task(config: ConfigDict, history: History = NEW_MODEL) -> BaseTask:
    """Checks and prepares a config's data, for a model with this `history`.

    An unset `data.intensity_range` is measured on the data.
    """
    task = TASKS[config.task].for_training(config, history)
    settle_range(task)
    return task


def _read_backbone_weights(config: ConfigDict) -> Variables:
    """The backbone's variables from `model.backbone.weights`, or none if that is empty."""
    if not (source := config.model.backbone.weights):
        return {}
    backbone = TASKS[config.task].backbone_of(config)
    try:  # The first host goes first, so that hosts with a shared cache download once.
        variables = hosts.first_then_rest(
            lambda: jax.device_get(weights.pretrained_backbone(backbone, source))
        )
    except InputError as error:
        raise InputError(f"Cannot use model.backbone.weights. {error}") from error
    hosts.check_alike(f"their copies of {source}", fingerprint(variables))
    return variables


def _read_earlier_run(config: ConfigDict) -> EarlierRun:
    """Reads `train.init_from`, whose backbone must fit."""
    source, key = config.train.init_from, "model.backbone.stride_in_1x1"
    try:
        run = open_run(source)
    except InputError as error:
        raise InputError(f"Cannot use train.init_from. {error}") from error
    if run.task.config[key] != config[key]:  # No shape would give this away.
        raise InputError(f"To fine-tune {source}, set {key}={run.task.config[key]}, as it has.")
    variables = jax.device_get(run.variables)
    check_backbone(TASKS[config.task].backbone_of(config), variables, source=source)
    hosts.check_alike(f"their copies of {source}", fingerprint(variables))
    return EarlierRun(run.task.class_names, variables, run.task.splits.history)


def _check_same_experiment(
    checkpoints: engine.Checkpoints, config: ConfigDict
) -> engine.Info | None:
    """Returns the newest checkpoint's record, if there is one, and takes on its intensity range."""
    earlier, workdir = hosts.by_first(lambda: engine.newest_info(checkpoints)), checkpoints.workdir
    if earlier is None:
        return None
    before = flatten(make_config(earlier.config))
    before["data.intensity_range"] = before["data.intensity_range"] or FULL_RANGE
    config.data.intensity_range = config.data.intensity_range or before["data.intensity_range"]
    inherit_crowds(config, earlier.config, before)
    now = flatten(config)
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

    def split_to_score(self, named: str | None) -> str:
        """The `named` split, or by default the one that the run validates on."""
        if not (split := named or self.task.config.data.val_split):
            raise InputError("This run has no validation split. Name one with --split.")
        hosts.first_then_rest(lambda: check_split(self.task, split))
        return split


def open_run(
    workdir: str | Path, step: int | str | None = None, overrides: Mapping[str, str] | None = None
) -> Run:
    """Opens a checkpoint (a step, "best", or by default the latest) or an export."""
    for key in overrides or {}:
        if not key.startswith(("eval.", "data.", "model.dtype")):
            raise InputError(
                f"{key} is fixed by training; only eval.*, data.* and model.dtype vary."
            )
    checkpoints = engine.Checkpoints(workdir)
    mesh = engine.make_mesh()

    def build(record: engine.Info | exports.Record) -> tuple[BaseTask, Any]:
        config = make_config(record.config, overrides)
        refuse_unused(config, overrides or {}, "eval", stored=record.config)
        history = History.read(record.facts, record.config)
        task = TASKS[config.task].restore(config, record.class_names, record.facts, history)
        return task, engine.with_shardings(jax.eval_shape(task.init, jax.random.key(0)), mesh)

    if exports.is_export(checkpoints.workdir):
        record = exports.read_record(checkpoints.workdir)
        if step not in (None, record.step):
            raise InputError(
                f"{workdir} is an export of step {record.step} alone; leave the step out."
            )
        task, shapes = build(record)
        variables = hosts.together(lambda: exports.read_variables(checkpoints.workdir, shapes))
        hosts.check_alike(f"their copies of {workdir}", fingerprint(variables))
        return Run(task, *engine.to_local(place(variables, shapes), mesh), record.step)
    built: list[tuple[BaseTask, Any]] = []  # A second try must be quick, or it is outrun again.

    def read(kind: str, found: int) -> Run:
        if not built:
            built.append(build(checkpoints.read_info(kind, found)))
        task, shapes = built[0]
        variables = checkpoints.read(kind, found, variables=shapes)["variables"]
        return Run(task, *engine.to_local(variables, mesh), found)

    return engine.read_live(checkpoints, step, read)


def load(workdir: str | Path, *, step: int | str | None = None) -> Any:
    """A predictor from an export, or a run's latest checkpoint, a given step, or "best"."""
    run = open_run(workdir, step)
    return run.task.predictor(run.variables, run.mesh)
