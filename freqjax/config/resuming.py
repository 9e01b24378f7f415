"""Which keys a resumed run may change, and which it takes over from its checkpoint."""

import fnmatch
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from freqjax.config import migration
from freqjax.config.keys import SCHEMAS
from freqjax.config.networks.backbones import resolved_keys
from freqjax.config.reading import flatten, to_json, with_values

LOCAL = ("data.cache_dir", "data.path", "data.val_path")  # They may differ between hosts too.
_ADJUSTABLE = (
    *LOCAL,
    "custom.*_data",
    "custom.callbacks",
    "custom.pretrained",
    "data.*_glob",
    "data.allow_changes",
    "data.check_intensity",
    "data.ignore_class",
    "data.max_bad_files",
    "eval.*",
    "model.backbone.remat",
    "train.*_every",
    "train.epochs",
    "train.fsdp",
    "train.init_from",
    "train.patience",
    "train.profile_steps",
    "train.steps",
)


def resolve(config: ConfigDict) -> ConfigDict:
    """`config` with the values that it leaves to the table of backbones, as a run stores it."""
    return with_values(config, {f"model.backbone.{k}": x for k, x in resolved_keys(config).items()})


def inherit(config: ConfigDict, stored: ConfigDict) -> ConfigDict:
    """`config`, with the `stored` value of each key that is None or at a default that has changed.

    So the command that began a run still resumes it on other hardware, or after an upgrade.
    """
    now, before = flatten(config), flatten(stored)
    if config.task != stored.task:
        return config
    inherited = {
        key: before[key]
        for key, rule in SCHEMAS[config.task].items()
        if not key.startswith("custom.")
        if now[key] is None
        or (now[key] == rule.default and migration.is_earlier_default(key, before[key]))
    }
    return with_values(config, inherited)


def differences(config: ConfigDict, stored: ConfigDict) -> list[str]:
    """A line for each key that makes `config` another experiment than the `stored` one."""
    before: Mapping[str, Any] = flatten(stored)
    # With a user's model or optimiser, the keys for ours describe nothing.
    replaced = [f"{name}.*" for name in ("model", "optimizer") if config.custom[name] is not None]
    return [
        f"{key}: {_show(key, before.get(key))} there, {_show(key, value)} now"
        for key, value in flatten(to_json(config)).items()
        if before.get(key) != value
        and not any(fnmatch.fnmatchcase(key, pattern) for pattern in (*_ADJUSTABLE, *replaced))
    ]


def _show(key: str, value: Any) -> str:
    return ("your own" if value else "unset") if key.startswith("custom.") else repr(value)
