"""Exported models: a folder that describes itself, and a program that runs without freqjax."""

import contextlib
import dataclasses
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util
from ml_collections import ConfigDict

from freqjax.config.reading import default_config, to_json
from freqjax.errors import InputError
from freqjax.tasks.base import Task, Variables

FORMAT_VERSION = 2
RECORD, WEIGHTS, PROGRAM = "config.json", "model.safetensors", "model.stablehlo"
PLATFORMS = ("cpu", "cuda", "tpu")

_PRIVATE_DATA_KEYS = ("path", "val_path", "cache_dir", "train_split", "val_split")
_OWN_MODEL = "\nThe model is not one of freqjax's, so they also need `model=` or `--config`."
_README = """# A freqjax model for {task}

`{record}` has its config and classes, and `{weights}` its variables. `freqjax.load(FOLDER)`,
`freqjax predict --workdir=FOLDER` and `freqjax eval --workdir=FOLDER --data=DIR` open them.{own}

`{program}` holds the network and its weights for {platforms}. It needs only jax and flatbuffers:

    program = jax.export.deserialize(bytearray(open("{program}", "rb").read()))
    outputs = program.call({arguments})

{description}

| Input or output | Shape |
|---|---|
{table}
"""


@dataclasses.dataclass(frozen=True)
class Record:
    """What an export says of itself."""

    step: int
    config: dict[str, Any]
    class_names: tuple[str, ...]
    facts: dict[str, Any]
    export_format: int = FORMAT_VERSION


def is_export(folder: Any) -> bool:
    """Whether a folder holds an export, and no run."""
    return (folder / RECORD).is_file() and not (folder / "checkpoints").is_dir()


def check_empty(folder: Path) -> None:
    """Refuses to write over anything."""
    if any(folder.glob("*")):
        raise InputError(f"{folder} is not empty. Remove it, or use another --output.")


def write(
    folder: Path,
    config: ConfigDict,
    task: Task[Any],
    variables: Variables,
    step: int,
    size: tuple[int, ...],
    batch_size: int,
) -> None:
    """`size` is the (height, width) of the program's images; () for the task's own."""
    check_empty(folder)
    variables = jax.device_get(variables)
    function, inputs = task.program(variables, size, batch_size)
    with _without_source_paths():
        program = jax.export.export(jax.jit(function), platforms=PLATFORMS)(*inputs.values())
    arrays = {**inputs, **jax.eval_shape(function, *inputs.values())}
    readme = _README.format(
        task=f"the {task.name} task",
        own=_OWN_MODEL if config.custom.model else "",
        record=RECORD,
        weights=WEIGHTS,
        program=PROGRAM,
        platforms=", ".join(PLATFORMS),
        arguments=", ".join(inputs),
        description=inspect.getdoc(function),
        table="\n".join(f"| `{name}` | {x.dtype}{list(x.shape)} |" for name, x in arrays.items()),
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PROGRAM).write_bytes(program.serialize())
    (folder / "README.md").write_text(readme)
    facts = task.record.to_json(with_history=False)
    write_model(folder, Record(step, _shareable(config), task.class_names, facts), variables)


@contextlib.contextmanager
def _without_source_paths() -> Iterator[None]:
    """JAX would note in the program which Python file each operation came from."""
    key = "jax_traceback_in_locations_limit"
    before = getattr(jax.config, key)
    jax.config.update(key, 0)
    try:
        yield
    finally:
        jax.config.update(key, before)


def _shareable(config: ConfigDict) -> dict[str, Any]:
    """The config without the keys that say where the training data or earlier weights were."""
    stored, defaults = to_json(config), default_config(config.task)
    stored["data"] |= {key: defaults.data[key] for key in _PRIVATE_DATA_KEYS}
    stored["train"]["init_from"] = stored["model"]["backbone"]["weights"] = ""
    return stored


def write_model(folder: Path, record: Record, variables: Variables) -> None:
    """The two files that freqjax opens."""
    flat = {
        key: np.asarray(x, order="C")
        for key, x in traverse_util.flatten_dict(variables, sep="/").items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(safetensors.numpy.save(flat))
    (folder / RECORD).write_text(json.dumps(dataclasses.asdict(record), indent=2) + "\n")  # Last.


def read_record(folder: Any) -> Record:
    """The record of an export."""
    try:
        content = json.loads((folder / RECORD).read_bytes())
        if content["export_format"] <= FORMAT_VERSION:
            return Record(**{**content, "class_names": tuple(content["class_names"])})
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder / RECORD} is not from `freqjax export` ({error!r}); export again."
        ) from error
    raise InputError(f"{folder} has export format {content['export_format']}. Upgrade freqjax.")


def read_variables(folder: Any, shapes: Variables | None) -> Variables:
    """An export's variables, which must have these shapes if any are given."""
    try:
        flat = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {folder / WEIGHTS} ({error}); export again.") from error
    wanted = traverse_util.flatten_dict(shapes, sep="/") if shapes else flat
    for key in sorted(flat.keys() | wanted.keys()):
        if key not in flat or key not in wanted or flat[key].shape != wanted[key].shape:
            raise InputError(
                f"{folder / WEIGHTS} does not fit the model at {key}. Give the model that was "
                "exported, or export again."
            )
    return traverse_util.unflatten_dict(flat, sep="/")
