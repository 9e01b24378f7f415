"""From a config to a task, and from a task to the config that describes it."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from freqjax.config.keys import SCHEMAS
from freqjax.config.networks.correspondence import make_matcher
from freqjax.config.networks.instance import make_detector
from freqjax.config.networks.semantic import make_segmenter
from freqjax.config.reading import CUSTOM_MARK, with_choices
from freqjax.data.record import DataRecord
from freqjax.errors import InputError
from freqjax.tasks import Correspondence, Instance, Semantic, Task

TASKS: dict[str, Any] = {task.name: task for task in (Semantic, Instance, Correspondence)}

_SECTIONS = {"augment": "augment", "loss": "loss", "inference": "eval", "data": "data"}
_TYPICAL = {"semantic": 20, "instance": 80, "correspondence": 0}  # Classes, for a dry run.
_log = logging.getLogger(__name__)


def dtype_of(config: ConfigDict, platform: str | None = None) -> Any:
    """The type in which the config's network computes, by default on this machine."""
    automatic = "float32" if (platform or jax.default_backend()) == "cpu" else "bfloat16"
    return jnp.dtype(automatic if config.model.dtype == "auto" else config.model.dtype)


def make_task(config: ConfigDict, platform: str | None = None) -> Task[Any]:
    """The task of a config, with its network in the type that suits the `platform`."""
    config = with_choices(config, platform or jax.default_backend())
    kind, custom = TASKS[config.task], custom_objects(config)
    options = {
        name: from_section(kind.options[name], config[section])
        for name, section in _SECTIONS.items()
    }
    if config.custom.augment is not None:
        options["augment"] = kind.replace_augmentation(options["augment"], custom.get("augment"))
    if "loss" in custom:
        options["loss"] = kind.replace_loss(options["loss"], custom["loss"])
    # The reach of global receptive convolution is relative to the crop.
    if config.eval.get("mode") == "auto" and config.model.backbone.get("grc_stages"):
        options["inference"] = dataclasses.replace(options["inference"], mode="slide")
    if config.custom.model is CUSTOM_MARK:
        raise InputError(
            "This run has a model of your own, which only your code can build. Give it as "
            "freqjax.load(workdir, model=MODEL), or as custom.model in a file for --config."
        )
    model = custom.get("model", functools.partial(_network, config, dtype_of(config, platform)))
    train = custom.get("train_data", config.data.path)
    return kind(model, train, custom.get("val_data", config.data.val_path or None), **options)


def custom_objects(config: ConfigDict) -> dict[str, Any]:
    """The user's own objects in a config. A stored config has only marks in their place."""
    objects = config.custom.to_dict().items()
    return {name: x for name, x in objects if x is not None and x is not CUSTOM_MARK}


def describe(task: Task[Any]) -> dict[str, Any]:
    """The values of the config keys that a task made in Python stands for."""
    schema = SCHEMAS[task.name]
    options = task.augmentation, task.loss_options, task.inference, task.data_options
    values = {
        f"{section}.{field.name}": getattr(own, field.name)
        for section, own in zip(_SECTIONS.values(), options, strict=True)
        for field in dataclasses.fields(own)
    }
    values |= {
        "task": task.name,
        "custom.model": task.given_model,
        "custom.augment": task.augmentation.transform,
        "custom.loss": task.loss_options.function,
        "data.path" if isinstance(task.train, str) else "custom.train_data": task.train,
        "data.val_path" if isinstance(task.val, str) else "custom.val_data": task.val,
    }
    return {key: value for key, value in values.items() if key in schema and value is not None}


def from_section(kind: Any, section: Mapping[str, Any]) -> Any:
    """A dataclass whose fields take the keys of the same name."""
    return kind(**{x.name: section[x.name] for x in dataclasses.fields(kind) if x.name in section})


def assumed_record(config: ConfigDict, *, quiet: bool = False) -> DataRecord:
    """Stands in for data that is not read, with the config's counts or else usual ones."""

    def stated(key: str, typical: int) -> int:
        if not config.data.get(key, True) and not quiet:
            _log.info("data.%s is not stated, so %d is assumed", key, typical)
        return config.data.get(key, 0) or typical

    listed = len(config.data.get("class_names") or config.loss.get("class_weights", ()))
    count = listed or stated("num_classes", _TYPICAL[config.task])
    stated("max_keypoints", 20)
    most = stated("max_instances", 100)
    return DataRecord(("",) * count, category_ids=range(count), most_instances=most)


def without_data(config: ConfigDict, platform: str | None = None) -> Task[Any]:
    """A task that can be traced and compiled, though it has no data."""
    return make_task(config, platform).restore(assumed_record(config))


def _network(config: ConfigDict, dtype: Any, record: DataRecord) -> Any:
    if config.task == "correspondence":
        return make_matcher(config, dtype)
    make = make_segmenter if config.task == "semantic" else make_detector
    return make(config, record.num_classes, dtype)
