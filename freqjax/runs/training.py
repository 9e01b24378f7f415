"""Starts or resumes a run."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from freqjax import engine, hosts
from freqjax.config import automatic, resuming
from freqjax.config.reading import flatten, make_config, to_json, with_choices, with_values
from freqjax.config.tasks import custom_objects, make_task
from freqjax.config.training import make_plan, optimizer_options
from freqjax.data import digests
from freqjax.data.history import NEW_MODEL, History
from freqjax.data.splits import data_exists
from freqjax.errors import InputError
from freqjax.runs import workdirs
from freqjax.runs.job import Job
from freqjax.runs.opening import read_stored
from freqjax.runs.starting_weights import StartingWeights
from freqjax.tasks import Task
from freqjax.tasks.base import Stream

_log = logging.getLogger(__name__)


def prepare_task(config: ConfigDict, history: History = NEW_MODEL) -> Task[Any]:
    """A config's task, with its data checked and prepared for a model with this `history`."""
    return make_task(config).prepare(history)


def train(config: ConfigDict, workdir: str | Path, task: Task[Any] | None = None) -> Task[Any]:
    """Trains into `workdir`, or resumes the run that is there. Every host of a run calls it.

    Args:
        config: The whole experiment.
        workdir: For checkpoints and logs.
        task: The task that `config` describes, if it exists already.

    Returns:
        The task, prepared.
    """
    config = make_config(config)
    shared = {k: v for k, v in flatten(to_json(config)).items() if k not in resuming.LOCAL}
    hosts.check_alike("their configs", shared)
    mesh = engine.make_mesh(config.train.fsdp)
    hardware = jax.default_backend(), mesh.size
    checkpoints = engine.Checkpoints(workdir)
    workdirs.check_usable(checkpoints)
    resumed, config = _check_same_experiment(checkpoints, config)
    # What can fail quickly comes before the data, which may take long.
    make_plan(with_choices(config, *hardware), mesh)
    unprepared = task or make_task(config)
    weights = StartingWeights(config, unprepared)
    history, bands = NEW_MODEL, None
    if resumed:
        record = read_stored(resumed)[1]
        history = dataclasses.replace(record.history, resumed=True)
        check = record.bands.check and config.data.check_intensity
        bands = dataclasses.replace(record.bands, check=check)
    # Only a new run needs weights. A wrong data path is reported first, without any download.
    elif all(hosts.gather(not isinstance(unprepared.train, str) or data_exists(unprepared.train))):
        history = weights.check()
    task = hosts.first_then_rest(lambda: unprepared.prepare(history, bands))
    count = len(task.data(config.data.train_split))
    config = _announce_choices(config, *hardware, count)
    plan = make_plan(config, mesh, count)
    job = Job(task, Stream(plan.seed, plan.steps * plan.batch_size), weights)
    hosts.check_alike("their training data", digests.of_value((job.class_names, job.facts)))
    with engine.exclusive(checkpoints.workdir) as check_lock:
        earlier, _ = _check_same_experiment(checkpoints, config)
        if (earlier and earlier.facts) != (resumed and resumed.facts):
            raise InputError(f"Another run has just written to {workdir}. Run the command again.")
        if earlier and earlier.class_names != task.class_names:
            raise InputError(
                f"{workdir} was trained on the classes {earlier.class_names}, but the data now has "
                f"{task.class_names}. Use a new --workdir."
            )
        custom = custom_objects(config)
        engine.train(
            job,
            plan,
            custom.get("optimizer") or optimizer_options(config),
            mesh,
            checkpoints,
            record=to_json(with_absolute_paths(config)),
            callbacks=custom.get("callbacks", ()),
            check_lock=check_lock,
        )
    return task


def with_absolute_paths(config: ConfigDict) -> ConfigDict:
    """So that a stored config can be opened from any directory."""
    paths = {key: os.path.expanduser(config[key]) for key in resuming.LOCAL}
    found = {key: os.path.abspath(path) for key, path in paths.items() if os.path.exists(path)}
    return with_values(config, found)


def _announce_choices(config: ConfigDict, platform: str, devices: int, count: int) -> ConfigDict:
    """Fills the keys that `config` leaves to the hardware and to the `count` of examples."""
    chosen = automatic.choose(flatten(config), platform, devices, count)
    used = {k: x for k, x in chosen.items() if not (k == "train.steps" and config.train.epochs)}
    if used:
        title = f"Chosen for {count} examples on {devices} x {platform}, and stored with the run:"
        _log.info("\n  ".join([title, *(f"{key}={value}" for key, value in used.items())]))
    return with_values(config, chosen)


def _check_same_experiment(
    checkpoints: engine.Checkpoints, config: ConfigDict
) -> tuple[engine.Info | None, ConfigDict]:
    """The newest checkpoint's record if there is one, and the config to go on with."""
    earlier = hosts.by_first(lambda: engine.newest_info(checkpoints))
    if earlier is None:
        return None, resuming.resolve(config)
    stored = read_stored(earlier)[0]
    config = resuming.resolve(resuming.inherit(config, stored))
    if changes := resuming.differences(config, stored):
        title = (
            "holds another experiment. Resume that with --workdir alone, use a new --workdir, or "
            "restore these keys:"
        )
        raise InputError("\n  ".join([f"{checkpoints.workdir} {title}", *changes]))
    return earlier, config
