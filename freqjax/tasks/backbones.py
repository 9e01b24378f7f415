"""From the `model.backbone` section of a config to a backbone."""

from typing import Any

from ml_collections import ConfigDict

from freqjax.errors import InputError
from freqjax.models import MSCAN, DINOv2, ResNet
from freqjax.settings import Schema

Backbone = ResNet | MSCAN | DINOv2
_DINOV2_WIDTHS = {"small": 384, "base": 768}
_KEYS = {"mscan": ("widths", "blocks", "drop_path", "remat"), "dinov2": ()}


def make_backbone(options: ConfigDict, schema: Schema, dtype: Any) -> Backbone:
    """Refuses a key that is set, but that the named backbone would not read."""
    family, _, size = options.get("name", "resnet").partition("_")
    fields = {key: value for key, value in options.items() if key not in ("name", "weights")}
    own = _KEYS.get(family, fields.keys() & ResNet.__dataclass_fields__.keys())
    for key in sorted(fields.keys() - set(own)):
        if fields.pop(key) != (default := schema[f"model.backbone.{key}"].default):
            raise InputError(
                f"{options.name} has no model.backbone.{key}; leave it at {default!r}."
            )
    if family == "dinov2":
        return DINOv2(_DINOV2_WIDTHS[size], dtype=dtype)
    if family == "mscan":
        return MSCAN(size, **fields, dtype=dtype)
    return ResNet(**fields, dtype=dtype)
