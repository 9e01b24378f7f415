"""Experiment configs: defaults, files, command-line overrides and their checks."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from freqjax import engine, tasks
from freqjax.errors import InputError, check_choice, suggestion
from freqjax.settings import Schema, choice


def default_config(task: str) -> ConfigDict:
    """Every key of a task, at its default. The result is locked: a new key is an error."""
    return make_config({"task": task})


def make_config(
    values: Mapping[str, Any], overrides: Mapping[str, str] | None = None
) -> ConfigDict:
    """Checks nested `values` and command-line `overrides` by dotted key, and fills in defaults."""
    flat = flatten(values)
    schema = _schema(flat.get("task"))
    overrides = overrides or {}
    for key in [*flat, *overrides]:
        if key not in schema:
            raise InputError(f"There is no config key {key}.{_suggest_key(key, schema)}")
    flat |= {key: schema[key].parse(text) for key, text in overrides.items()}
    checked = {key: rule.check(key, flat.get(key, rule.default)) for key, rule in schema.items()}
    return ConfigDict(traverse_util.unflatten_dict(checked, sep="."), type_safe=False).lock()


def flatten(values: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """Nested values by dotted key."""
    nested = values.to_dict() if isinstance(values, ConfigDict) else dict(values)
    return traverse_util.flatten_dict(nested, sep=".")


def read_config(name: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """Runs `get_config()` of a Python file, given by its path or by a shipped config's name."""
    shipped = shipped_configs()
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        raise InputError(
            f"{name} is neither a file nor a shipped config ({', '.join(shipped)})."
            + suggestion(Path(name).stem, shipped)
        )
    try:
        namespace = runpy.run_path(str(path))
        values = namespace["get_config"]() if "get_config" in namespace else None
    except Exception as error:  # The user's own code; ml_collections suggests the right key.
        raise InputError(f"{path}: {type(error).__name__}: {error}") from error
    if not isinstance(values, ConfigDict | Mapping):
        raise InputError(f"{path} must define get_config(), returning a config.")
    return make_config(values, overrides)


def shipped_configs() -> dict[str, Path]:
    """The configs that come with freqjax: inside an installed package, or beside a checkout's."""
    package = Path(__file__).parent
    root = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(root.rglob("*.py"))}


def _schema(task: Any) -> Schema:
    check_choice("The config's task", task, tasks.TASKS)
    return {"task": choice(task), **engine.SCHEMA, **tasks.TASKS[task].SCHEMA}


def _suggest_key(key: str, schema: Schema) -> str:
    """A near miss first, then a key of the same name in another section, then anything alike."""
    namesakes = [known for known in schema if known.split(".")[-1] == key.split(".")[-1]]
    return suggestion(key, schema, 0.9) or suggestion(key, namesakes, 0) or suggestion(key, schema)
