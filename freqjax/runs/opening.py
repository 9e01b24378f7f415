"""Opens a checkpoint or an export, to evaluate it or to predict."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from freqjax import engine, hosts
from freqjax.config import migration
from freqjax.config.reading import make_config, refuse_unused, with_values
from freqjax.config.tasks import make_task
from freqjax.data.history import History
from freqjax.data.record import DataRecord
from freqjax.engine.placement import fingerprint, place
from freqjax.errors import InputError
from freqjax.runs import exports
from freqjax.tasks.base import Model, Task, Variables

Stored = engine.Info | exports.Record


@dataclasses.dataclass(frozen=True)
class Run:
    """A checkpoint, ready to evaluate on the `mesh` of this host's devices."""

    config: ConfigDict
    task: Task[Any]
    variables: Variables
    mesh: jax.sharding.Mesh
    step: int

    def predictor(self) -> Any:
        """The task's predictor, which also has the run's `config`."""
        predict = self.task.predictor(self.variables, self.mesh)
        predict.config = self.config
        return predict

    def split_to_score(self, named: str | None) -> str:
        """The `named` split, or by default the one that the run validates on."""
        if not (split := named or self.config.data.val_split):
            raise InputError("This run has no validation split. Name one with --split.")
        hosts.first_then_rest(lambda: self.task.check_split(split))
        return split


def read_stored(stored: Stored) -> tuple[ConfigDict, DataRecord]:
    """The config and the data's record of a checkpoint or an export, in any released format."""
    config = migration.complete_config(stored.config)
    facts = migration.complete_facts(stored.facts, config)
    history = History.read(facts, stored.config)
    return config, DataRecord.from_json(stored.class_names, facts, history)


def open_run(
    workdir: str | Path,
    step: int | str | None = None,
    overrides: Mapping[str, str] | None = None,
    custom: Mapping[str, Any] | None = None,
    task: Task[Any] | None = None,
) -> Run:
    """Opens a checkpoint or an export.

    Args:
        workdir: A run or an export.
        step: A step, "best", or by default the latest.
        overrides: Config keys and their values, as typed on the command line.
        custom: The user's objects, by their names in the config's `custom` section.
        task: The run's task, if it is at hand already.
    """
    for key in overrides or {}:
        if not key.startswith(("eval.", "data.", "model.dtype")):
            raise InputError(
                f"{key} is fixed by training; only eval.*, data.* and model.dtype vary."
            )
    mesh, built = engine.make_mesh(), list[tuple[ConfigDict, Task[Any]]]()

    def shapes_for(stored: Stored) -> Variables:
        config, record = _apply_choices(*read_stored(stored), overrides or {}, custom or {})
        built.append((config, task or make_task(config).restore(record)))
        return engine.with_shardings(jax.eval_shape(built[0][1].init, jax.random.key(0)), mesh)

    variables, found = read_variables(workdir, step, shapes_for)
    return Run(*built[0], *engine.to_local(variables, mesh), found)


def read_variables(
    workdir: str | Path, step: int | str | None, shapes_for: Callable[[Stored], Variables | None]
) -> tuple[Variables, int]:
    """The variables of a run or an export, and their step.

    `shapes_for` is called once. It gives the shapes that they must have, or None for any.
    """
    checkpoints = engine.Checkpoints(workdir)
    if exports.is_export(checkpoints.workdir):
        record = exports.read_record(checkpoints.workdir)
        if step not in (None, record.step):
            raise InputError(
                f"{workdir} is an export of step {record.step} alone; leave the step out."
            )
        shapes = shapes_for(record)
        variables = hosts.together(lambda: exports.read_variables(checkpoints.workdir, shapes))
        hosts.check_alike(f"their copies of {workdir}", fingerprint(variables))
        return place(variables, shapes) if shapes else variables, record.step
    known: list[Variables | None] = []  # A second try must be quick, or training outruns it again.

    def read(kind: str, found: int) -> tuple[Variables, int]:
        if not known:
            known.append(shapes_for(checkpoints.read_info(kind, found)))
        shapes = known[0] or engine.with_shardings(
            checkpoints.shapes(kind, found), engine.make_mesh()
        )
        return checkpoints.read(kind, found, variables=shapes)["variables"], found

    return engine.read_live(checkpoints, step, read)


def load(workdir: str | Path, *, step: int | str | None = None, model: Model | None = None) -> Any:
    """A predictor from an export, or a run's latest checkpoint, a given step, or "best".

    A run of your own model needs that `model`, since a checkpoint holds no code.
    """
    return open_run(workdir, step, custom={} if model is None else {"model": model}).predictor()


def _apply_choices(
    stored: ConfigDict, record: DataRecord, overrides: Mapping[str, str], custom: Mapping[str, Any]
) -> tuple[ConfigDict, DataRecord]:
    values = {f"custom.{name}": value for name, value in custom.items()}
    if "data.path" in overrides:  # Other data takes the place of all of the run's own.
        values |= {"data.val_path": "", "custom.train_data": None, "custom.val_data": None}
    config = make_config(with_values(stored, values), overrides)
    refuse_unused(config, overrides, "eval", stored=stored)
    if "data.intensity_range" in overrides and not record.bands.is_rgb:
        raise InputError(
            "This model takes its images at full precision; drop data.intensity_range."
        )
    fields = {"intensity_range": "intensity_range", "check_intensity": "check", "bands": "indices"}
    chosen = {name: config.data[key] for key, name in fields.items() if f"data.{key}" in overrides}
    return config, dataclasses.replace(record, bands=dataclasses.replace(record.bands, **chosen))
