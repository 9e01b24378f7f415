"""The table of backbones, the `model.backbone` keys, and the module and weights that they name."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from freqjax.config.settings import (
    Schema,
    Setting,
    choice,
    flag,
    number,
    or_none,
    pair,
    several,
    text,
    whole,
)
from freqjax.errors import InputError
from freqjax.models.backbones import MSCAN, ConvNeXt, DINOv2, ResNet, dinov2

_OPENMMLAB = "https://download.openmmlab.com"
_DETECTRON2 = "https://dl.fbaipublicfiles.com/detectron2/ImageNetPretrained"


def _stages_for_task(config: ConfigDict) -> dict[str, Any]:
    """Matching stops at stride 16, because its work grows with the fourth power of the grid."""
    return {"num_stages": 3 if config.task == "correspondence" else 4}


def _vit_maps_for_task(config: ConfigDict) -> dict[str, Any]:
    """Only the maps that the task's network reads."""
    if config.task == "semantic":
        return {"strides": (16,) if config.model.head == "fcn" else (4, 8, 16)}
    return {"strides": (4, 8, 16, 32)} if config.task == "instance" else _stages_for_task(config)


@dataclasses.dataclass(frozen=True)
class Entry:
    """One value of `model.backbone.name`.

    Attributes:
        module: Builds a `models.Backbone` from `dtype`, `frozen_stages`, `remat`, the `keys` and
            the `task_fields`, all by keyword.
        keys: The other `model.backbone` keys that it reads.
        weights: Each published file, with the values that it needs for those keys in
            `_ARCHITECTURE` that are not at their defaults.
        task_fields: Gives the fields that depend on the task.
        frozen_stages: Its value when the config has None.
        pretrained: Whether it starts from published weights when the config has None.
    """

    module: Callable[..., Any]
    keys: tuple[str, ...]
    weights: Mapping[str, Mapping[str, Any]]
    task_fields: Callable[[ConfigDict], dict[str, Any]] = _stages_for_task
    frozen_stages: int = -1
    pretrained: bool = True


def _mscan(size: str, file_hash: str) -> Entry:
    address = f"{_OPENMMLAB}/mmsegmentation/v0.5/pretrain/segnext/mscan_{size}_20230227-{file_hash}"
    keys = ("widths", "blocks", "drop_path", "frozen_norm")
    return Entry(functools.partial(MSCAN, size), keys, {f"{address}.pth": {}}, pretrained=False)


def _convnext(size: str, tag: str) -> Entry:
    keys = ("widths", "blocks", "drop_path")
    return Entry(functools.partial(ConvNeXt, size), keys, {f"timm/convnext_{size}.{tag}": {}})


def _dinov2(size: str) -> Entry:
    module, weights = functools.partial(DINOv2, *dinov2.SIZES[size]), f"facebook/dinov2-{size}"
    keys = ("drop_path", "last_layers", "bfloat16_products")
    return Entry(module, keys, {weights: {}}, _vit_maps_for_task, frozen_stages=4)


_RESNET = Entry(
    ResNet,
    keys=(
        *("depth", "stem", "width", "blocks", "groups", "group_width", "stride_in_1x1"),
        *("output_stride", "frozen_norm", "grc_stages", "grc_grid", "grc_portion", "grc_wrap"),
        "grc_gate",
    ),
    weights={
        "timm/resnet18.a1_in1k": {"depth": 18},
        "timm/resnet34.a1_in1k": {"depth": 34},
        "timm/resnet50.tv_in1k": {},
        "timm/resnet101.tv_in1k": {"depth": 101},
        f"{_OPENMMLAB}/pretrain/third_party/resnet50_v1c-2cccc1ad.pth": {"stem": "v1c"},
        f"{_OPENMMLAB}/pretrain/third_party/resnet101_v1c-e67eebb6.pth": {
            "depth": 101,
            "stem": "v1c",
        },
        f"{_DETECTRON2}/MSRA/R-50.pkl": {"stride_in_1x1": True},
        f"{_DETECTRON2}/MSRA/R-101.pkl": {"depth": 101, "stride_in_1x1": True},
        f"{_DETECTRON2}/FAIR/X-101-32x8d.pkl": {"depth": 101, "groups": 32},
    },
    pretrained=False,
)

# ResNet and MSCAN start at random unless the config asks for weights, as they did in 0.2.0.
BACKBONES: dict[str, Entry] = {
    "resnet": _RESNET,
    "mscan_t": _mscan("t", "119e8c9f"),
    "mscan_s": _mscan("s", "f33ccdf2"),
    "mscan_b": _mscan("b", "3ab7d230"),
    "convnext_atto": _convnext("atto", "d2_in1k"),
    "convnext_femto": _convnext("femto", "d1_in1k"),
    "convnext_pico": _convnext("pico", "d1_in1k"),
    "convnext_nano": _convnext("nano", "in12k_ft_in1k"),
    "convnext_tiny": _convnext("tiny", "fb_in22k_ft_in1k"),
    "convnext_small": _convnext("small", "fb_in22k_ft_in1k"),
    "convnext_base": _convnext("base", "fb_in22k_ft_in1k"),
    "convnext_large": _convnext("large", "fb_in22k_ft_in1k"),
    "convnext_xlarge": _convnext("xlarge", "fb_in22k_ft_in1k"),
    "convnext_xxlarge": _convnext("xxlarge", "clip_laion2b_soup_ft_in1k"),
    "dinov2_small": _dinov2("small"),
    "dinov2_base": _dinov2("base"),
    "dinov2_large": _dinov2("large"),
}


def _by_entry(setting: Setting) -> Setting:
    """A key whose default, None, leaves the value to the backbone's `Entry`."""
    return dataclasses.replace(or_none(setting), default=None)


_SETTINGS: Schema = {
    "name": choice(*BACKBONES),
    "weights": _by_entry(text()),
    "frozen_stages": _by_entry(whole(-1, -1, 4)),
    "frozen_norm": flag(False),
    "remat": flag(False),
    "drop_path": number(0.1, 0, 0.99),
    "blocks": several((), whole(1)),
    "widths": several((), whole(2, 2)),
    "depth": choice(50, 18, 34, 101),
    "stem": choice("plain", "v1c"),
    "width": whole(64, 2),
    "groups": whole(1),
    "group_width": whole(8),
    "stride_in_1x1": flag(False),
    "output_stride": choice(32, 16, 8),
    "grc_stages": several((), whole(1, 1, 4)),
    "grc_grid": pair((4, 4), whole(1)),
    "grc_portion": number(0.5, 0, 1),
    "grc_wrap": choice("patches", "torus"),
    "grc_gate": flag(False),
    "last_layers": whole(1, 1, 12),
    "bfloat16_products": flag(False),
}
SCHEMA: Schema = {f"model.backbone.{key}": setting for key, setting in _SETTINGS.items()}

# Every backbone accepts these. `frozen_norm` asks nothing of one that has no BatchNorm.
_SHARED = ("name", "weights", "frozen_stages", "frozen_norm", "remat")
# A config may hold these for a DINOv2 while the command line names another backbone.
_SPARE = ("last_layers", "bfloat16_products")
# The keys that decide which weights fit.
_ARCHITECTURE = (
    "depth",
    "stem",
    "width",
    "widths",
    "blocks",
    "groups",
    "group_width",
    "stride_in_1x1",
)


def make_backbone(config: ConfigDict, dtype: Any) -> Any:
    """The `models.Backbone` for the config's task. Refuses a key that it would not read."""
    options, entry = config.model.backbone, _entry(config)
    fields = {key: options[key] for key in ("remat", *entry.keys)} | entry.task_fields(config)
    if fields.get("bfloat16_products"):
        fields["bfloat16_products"] = _cpu_multiplies_bfloat16()
    for key in ("widths", "blocks"):
        if len(options[key]) not in (0, 4):
            raise InputError(
                f"model.backbone.{key} needs a number for each of four stages, got {options[key]}."
            )
    return entry.module(frozen_stages=frozen_stages(config), dtype=dtype, **fields)


def frozen_stages(config: ConfigDict) -> int:
    """`model.backbone.frozen_stages`, or the backbone's usual value if that is None."""
    given = config.model.backbone.frozen_stages
    return _entry(config).frozen_stages if given is None else given


def weights_source(config: ConfigDict) -> str:
    """The hub name, address or file that the backbone starts from, or "" for a random start."""
    options, entry = config.model.backbone, _entry(config)
    if options.weights is None and not entry.pretrained:
        return ""
    if options.weights not in (None, "published"):
        return options.weights
    changed = {key: options[key] for key in _ARCHITECTURE if options[key] != _SETTINGS[key].default}
    source = next((source for source, needs in entry.weights.items() if needs == changed), "")
    if not source and not config.train.init_from:
        listed = ", ".join(f"model.backbone.{key}={value}" for key, value in changed.items())
        raise InputError(
            f"No published weights are known for {options.name} with {listed or 'these keys'}. Set "
            "model.backbone.weights to a hub name, an address or a file, or to '' for none."
        )
    return source


def resolved_keys(config: ConfigDict) -> dict[str, Any]:
    """The `model.backbone` keys that the table may fill in, with their values for this config.

    A run stores and compares these, so that a later change to the table cannot alter it.
    """
    return {"weights": weights_source(config), "frozen_stages": frozen_stages(config)}


def _cpu_multiplies_bfloat16() -> bool:
    """Whether JAX runs on a CPU with bfloat16 instructions. On others, float32 is faster."""
    features = Path("/proc/cpuinfo")
    is_described = jax.default_backend() == "cpu" and features.exists()
    return is_described and "avx512_bf16" in features.read_text()


def _entry(config: ConfigDict) -> Entry:
    options = config.model.backbone
    entry = BACKBONES[options.name]
    for key, setting in _SETTINGS.items():
        if key not in (*_SHARED, *_SPARE, *entry.keys) and options[key] != setting.default:
            other = next(name for name, x in BACKBONES.items() if key in x.keys)
            raise InputError(
                f"{options.name} has no model.backbone.{key}. Leave it at {setting.default!r}, or "
                f"set model.backbone.name to one with that key, such as {other}."
            )
    return entry
