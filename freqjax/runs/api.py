"""`freqjax.train`: training from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from freqjax import engine, hosts
from freqjax.config.keys import SCHEMAS
from freqjax.config.reading import make_config, read_config, refuse_unused, with_values
from freqjax.config.tasks import custom_objects, describe
from freqjax.errors import InputError, suggestion
from freqjax.runs import training
from freqjax.runs.opening import open_run
from freqjax.tasks.base import Task, Variables

# A task has no config to choose its optimiser, and AdamW suits most models.
_DEFAULT_OPTIMIZER = {
    "optimizer.name": "adamw",
    "optimizer.learning_rate": 1e-3,
    "optimizer.weight_decay": 0.01,
    "optimizer.decay_kernels_only": True,
    "optimizer.schedule": "cosine",
}


def train(
    experiment: Task[Any] | ConfigDict | Mapping[str, Any] | str | os.PathLike[str],
    workdir: str | Path,
    *,
    optimizer: Any = None,
    callbacks: Sequence[Callable[[int, dict[str, float]], Any]] = (),
    pretrained: Callable[[Variables], Variables] | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Trains into `workdir`, or resumes the run that is there, and returns its predictor.

    Args:
        experiment: A task; or a config, its file or a shipped config's name.
        workdir: For checkpoints and logs.
        optimizer: Any optax optimiser. By default the config's, or for a task AdamW.
        callbacks: Each is called as `callback(step, scalars)` for every row of the log.
        pretrained: Takes the fresh variables of a new run, and returns those to start from.
        overrides: Values of config keys, such as `{"data.path": "roofs"}`.
        **options: `seed`, or any `train.*` key by its last name: `steps`, `epochs`, `batch_size`,
            `ema_decay`, `patience` and so on.

    Returns:
        The predictor of the last step or, with `patience`, of the best one.
    """
    task = experiment if isinstance(experiment, Task) else None
    if isinstance(experiment, Task):
        config = with_values({}, _DEFAULT_OPTIMIZER | describe(experiment))
    elif isinstance(experiment, str | os.PathLike):
        config = read_config(os.fspath(experiment))
    else:
        config = make_config(experiment)
    values = {key: _plain(value) for key, value in (overrides or {}).items()}
    for key in values if task else ():
        if not key.startswith(("seed", "train.", "optimizer.", "model.backbone.weights")):
            raise InputError(
                f"{key} belongs to the task. Give it to {type(task).__name__} instead."
            )
    values |= {_key(name, config.task): _plain(value) for name, value in options.items()}
    if "train.steps" in values:
        values.setdefault("train.epochs", 0)  # Or a config's epochs would overrule the steps.
    objects = {"optimizer": optimizer, "callbacks": callbacks or None, "pretrained": pretrained}
    custom = {f"custom.{name}": value for name, value in objects.items() if value is not None}
    config = with_values(config, values | custom)
    refuse_unused(config, [key for key in values if not key.startswith("custom.")], "train")
    prepared = training.train(config, workdir, task)
    has_best = hosts.by_first(lambda: engine.Checkpoints(workdir).steps("best"))
    step = "best" if config.train.patience and has_best else None
    return open_run(workdir, step, custom=custom_objects(config), task=prepared).predictor()


def _key(name: str, task: str) -> str:
    known = [key.removeprefix("train.") for key in SCHEMAS[task] if key.startswith("train.")]
    if name != "seed" and name not in known:
        raise InputError(
            f"freqjax.train has no option {name}.{suggestion(name, known)} Other config keys go in "
            "overrides={KEY: VALUE}."
        )
    return name if name == "seed" else f"train.{name}"


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers as the types that a config holds."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if type(value).__module__ == "numpy" else value
