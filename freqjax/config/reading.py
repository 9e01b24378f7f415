"""Experiment configs: defaults, files, command-line overrides and their checks."""

import itertools
import re
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from freqjax.config import automatic, unused
from freqjax.config.keys import SCHEMAS
from freqjax.config.settings import Schema
from freqjax.errors import InputError, check_choice, refuse, suggestion

CUSTOM_MARK = True  # What a stored config has in place of a user's object.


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
        _check_key(key, schema)
    flat |= {key: schema[key].parse(text) for key, text in overrides.items()}
    checked = {key: rule.check(key, flat.get(key, rule.default)) for key, rule in schema.items()}
    return ConfigDict(traverse_util.unflatten_dict(checked, sep="."), type_safe=False).lock()


def flatten(values: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """Nested values by dotted key."""
    nested = values.to_dict() if isinstance(values, ConfigDict) else dict(values)
    return traverse_util.flatten_dict(nested, sep=".")


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> ConfigDict:
    """A copy of `config` with other `values`, by dotted key."""
    return make_config(traverse_util.unflatten_dict(flatten(config) | dict(values), sep="."))


def with_choices(
    config: ConfigDict, platform: str, devices: int = 1, num_examples: int | None = None
) -> ConfigDict:
    """A copy of `config` in which `automatic.choose` has filled the keys that were left to it."""
    return with_values(config, automatic.choose(flatten(config), platform, devices, num_examples))


def to_json(config: ConfigDict) -> dict[str, Any]:
    """The config as it is stored. It only marks the user's objects, and names no code."""
    marks = {name: None if x is None else CUSTOM_MARK for name, x in config.custom.items()}
    return config.to_dict() | {"custom": marks}


def read_config(
    name: str, overrides: Mapping[str, str] | None = None, *, allow_unused: bool = False
) -> ConfigDict:
    """Runs `get_config()` of a Python file, given by its path or by a shipped config's name.

    Unless it is to `allow_unused` keys, it refuses an override that has no effect, and a key that
    the file itself spells out but that has none either with or without the overrides.
    """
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
    config = make_config(values, overrides)
    if not allow_unused:
        keys = list(overrides or {})
        if "model.head" in keys and "model.fusion" in keys:
            keys.remove("model.fusion")  # Turning off the file's FreqFusion suits any new head.
        refuse_unused(config, [*keys, *_unused_in_file(path, values)], "train")
    return config


def refuse_unused(
    config: ConfigDict, keys: Iterable[str], command: str, stored: Mapping[str, Any] | None = None
) -> None:
    """Refuses those `keys` that nothing reads, unless they have their default or `stored` value."""
    values, schema = flatten(config) | {"command": command}, _schema(config.task)
    before = flatten(stored or {})
    problems = [
        unused.explain(key, rule, values)
        for key in dict.fromkeys(keys)
        if values[key] not in (schema[key].default, before.get(key))
        for rule in itertools.islice(unused.rules_against(key, values), 1)
    ]
    refuse("Remove these keys, or change what leaves them unused:", problems)


def is_flag(key: str) -> bool:
    """Whether a key of any task is True or False."""
    schema = {name: rule for schema in SCHEMAS.values() for name, rule in schema.items()}
    _check_key(key, schema)
    return isinstance(schema[key].default, bool)


def shipped_configs() -> dict[str, Path]:
    """The configs that come with freqjax: inside an installed package, or beside a checkout's."""
    package = Path(__file__).parents[1]
    root = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(root.rglob("*.py"))}


def _schema(task: Any) -> Schema:
    check_choice("The config's task", task, SCHEMAS)
    return SCHEMAS[task]


def _unused_in_file(path: Path, content: Any) -> list[str]:
    """Keys that the file only inherits, from a recipe or another config, do not count."""
    given = flatten(content)
    defaults = {key: rule.default for key, rule in _schema(given["task"]).items()}
    values = defaults | {k: tuple(v) if isinstance(v, list) else v for k, v in given.items()}
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", path.read_text(errors="replace"))
    words = set(re.findall(r"\w+", code))
    return [
        key
        for key in given
        if key.split(".")[-1] in words
        and any(not rule.spare for rule in unused.rules_against(key, values | {"command": "train"}))
    ]


def _check_key(key: str, schema: Schema) -> None:
    if key not in schema:
        raise InputError(f"There is no config key {key}.{_suggest_key(key, schema)}")


def _suggest_key(key: str, schema: Schema) -> str:
    """A near miss first, then a key of the same name in another section, then anything alike."""
    same_name = [known for known in schema if known.split(".")[-1] == key.split(".")[-1]]
    return suggestion(key, schema, 0.9) or suggestion(key, same_name, 0) or suggestion(key, schema)
