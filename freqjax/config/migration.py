"""Completes the configs and facts that earlier releases have stored.

A stored config never takes today's defaults, so those are free to improve.
"""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from freqjax.config.keys import SCHEMAS
from freqjax.config.reading import flatten, with_values
from freqjax.data.bands import Bands
from freqjax.data.intensity import FULL_RANGE
from freqjax.errors import InputError, check_choice

# Each key that a stored config may lack, with the value that describes how its run behaved.
# A new key needs an entry, and an entry never changes.
_ADDED_KEYS: dict[str, Any] = {
    "augment.crop": 0,
    "augment.rotation": 0.0,
    "augment.vertical_flip": False,
    "custom.augment": None,
    "custom.callbacks": None,
    "custom.loss": None,
    "custom.model": None,
    "custom.optimizer": None,
    "custom.pretrained": None,
    "custom.train_data": None,
    "custom.val_data": None,
    "data.allow_changes": False,
    "data.bands": (),
    "data.check_intensity": True,
    "data.class_names": (),
    "data.crowds": "keep",
    "data.ignore_class": "",
    "data.image_glob": "",
    "data.image_key": "image",
    "data.intensity_range": (),
    "data.mask_glob": "",
    "data.mask_key": "mask",
    "data.mask_values": "auto",
    "data.max_bad_files": 0,
    "data.num_classes": 0,
    "data.val_path": "",
    "eval.matching": "head",
    "eval.multiple": 0,
    "loss.focal_gamma": 0.0,
    "model.adapter_features": 0,
    "model.backbone.bfloat16_products": False,
    "model.backbone.drop_path": 0.1,
    "model.backbone.grc_gate": False,
    "model.backbone.grc_grid": (4, 4),
    "model.backbone.grc_portion": 0.5,
    "model.backbone.grc_stages": (),
    "model.backbone.grc_wrap": "patches",
    "model.backbone.group_width": 8,
    "model.backbone.groups": 1,
    "model.backbone.last_layers": 1,
    "model.backbone.name": "resnet",
    "model.backbone.output_stride": 32,
    "model.backbone.remat": False,
    "model.backbone.stride_in_1x1": False,
    "model.backbone.widths": (),
    "model.freqfusion.centred_window": False,
    "model.freqfusion.code_length": 0.0,
    "model.ham.compress_ratio": 4,
    "model.ham.rank": 16,
    "model.light.num_convs": 0,
    "model.mask.grid_size": 28,
    "optimizer.layer_decay": 1.0,
    "optimizer.no_decay": (),
    "train.ema_decay": 0.0,
    "train.epochs": 0.0,
    "train.init_from": "",
    "train.patience": 0,
    "train.profile_steps": (),
}


def complete_config(stored: Mapping[str, Any]) -> ConfigDict:
    """A stored config with every key of today's."""
    values = flatten(stored)
    check_choice("The stored config's task", values.get("task"), SCHEMAS)
    is_dinov2 = values.get("model.backbone.name", "").startswith("dinov2")
    if is_dinov2 and "model.backbone.drop_path" not in values:  # 0.2.0 always froze it.
        values["model.backbone.frozen_stages"] = 4
    missing = SCHEMAS[values["task"]].keys() - values.keys()
    if unknown := sorted(missing - _ADDED_KEYS.keys()):
        raise InputError(
            f"The stored config lacks {', '.join(unknown)}. Restore its original file."
        )
    return with_values({}, values | {key: _ADDED_KEYS[key] for key in missing})


def complete_facts(facts: Mapping[str, Any], config: ConfigDict) -> dict[str, Any]:
    """Format 1 has no "bands": its models take 8-bit RGB, by the config's range."""
    bands = Bands(intensity_range=config.data.intensity_range or FULL_RANGE)
    return {"bands": bands.to_json(), **facts}


def is_earlier_default(key: str, value: Any) -> bool:
    """Whether an earlier release would have used this value for a key that was left unset."""
    is_measured = key == "data.intensity_range"  # 0.2.0 stored the range that it measured.
    return is_measured or (key in _ADDED_KEYS and value == _ADDED_KEYS[key])
