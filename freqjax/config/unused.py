"""The table of config keys that some other key, or the command, leaves without effect."""

import dataclasses
import fnmatch
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Values = Mapping[str, Any]  # By dotted key. "command" is "train", "eval" or "predict".


@dataclasses.dataclass(frozen=True)
class Rule:
    """Some keys, and when nothing reads them.

    Attributes:
        keys: Patterns, separated by spaces.
        when: Whether they are unread.
        why: The cause. "{KEY}" stands for KEY=VALUE.
        spare: A config file may hold them in reserve, for an override to bring into use.
    """

    keys: str
    when: Callable[[Values], bool]
    why: str
    spare: bool = False


def _if(keys: str, key: str, *values: Any, spare: bool = False) -> Rule:
    return Rule(keys, lambda v: key in v and v[key] in values, f"with {{{key}}}", spare)


def _unless(keys: str, key: str, value: Any) -> Rule:
    why = f"with {{{key}}}; it needs {key}={value}"
    return Rule(keys, lambda v: key in v and v[key] != value, why)


def _replaced(keys: str, key: str) -> Rule:
    return Rule(
        keys, lambda v: v[key] is not None, f"with {key}, which takes its place", spare=True
    )


def _fusion(*names: str) -> str:
    return " ".join(f"model.freqfusion.{name}" for name in names)


def _slides(v: Values) -> bool:
    wants_windows = v["model.backbone.grc_stages"] or v["eval.window"]
    return v["eval.mode"] == "slide" or (v["eval.mode"] == "auto" and bool(wants_windows))


def _is_frozen(v: Values) -> bool:
    if (frozen := v["model.backbone.frozen_stages"]) is None:
        return v["model.backbone.name"].startswith("dinov2")
    return frozen >= (3 if v["task"] == "correspondence" else 4)


RULES = (
    # The user's own objects.
    _replaced("model.[!b]* model.box.* model.backbone.[!w]* model.backbone.width*", "custom.model"),
    _replaced("optimizer.*", "custom.optimizer"),
    _replaced("loss.[!a]*", "custom.loss"),
    _replaced(
        "augment.*flip augment.rotation augment.colour_jitter augment.scale_range augment.crop "
        "augment.max_class_share",
        "custom.augment",
    ),
    _replaced("data.path", "custom.train_data"),
    _replaced("data.val_path", "custom.val_data"),
    # The optimiser and its schedule.
    Rule("train.steps", lambda v: v["train.epochs"] > 0, "with {train.epochs}", spare=True),
    _unless("optimizer.power", "optimizer.schedule", "poly"),
    _unless("optimizer.milestones", "optimizer.schedule", "steps"),
    _if("optimizer.end_rate", "optimizer.schedule", "constant"),
    _if("optimizer.warmup_factor", "optimizer.warmup_steps", 0),
    _if("optimizer.decay_kernels_only optimizer.no_decay", "optimizer.weight_decay", 0),
    # The backbone. `make_backbone` refuses the keys of another family.
    Rule(
        "optimizer.backbone_multiplier optimizer.layer_decay model.backbone.drop_path",
        _is_frozen,
        "on a backbone that model.backbone.name or frozen_stages freezes whole",
        spare=True,
    ),
    Rule(
        "model.backbone.weights",
        lambda v: bool(v["train.init_from"] and v["model.backbone.weights"]),
        "with {train.init_from}, which gives the weights",
        spare=True,
    ),
    Rule(
        "model.backbone.frozen_norm",
        lambda v: v["model.backbone.name"].startswith(("convnext", "dinov2")),
        "with {model.backbone.name}, which has no BatchNorm",
        spare=True,
    ),
    Rule(
        "model.backbone.last_layers model.backbone.bfloat16_products",
        lambda v: not v["model.backbone.name"].startswith("dinov2"),
        "with {model.backbone.name}; it is for DINOv2",
        spare=True,
    ),
    _if("model.backbone.grc_[gpw]*", "model.backbone.grc_stages", ()),
    _if("model.backbone.group_width", "model.backbone.groups", 1),
    # The heads and their losses.
    _unless("model.neck_features", "model.head", "fpn"),
    _unless("model.ham.*", "model.head", "ham"),
    _unless("model.light.*", "model.head", "light"),
    _if("model.fusion model.freqfusion.*", "model.head", "fcn"),
    Rule(
        "loss.aux",
        lambda v: not v["model.aux_features"] and v["custom.model"] is None,
        "with {model.aux_features}",
    ),
    _if("loss.class_weights loss.class_balance loss.focal_gamma", "loss.cross_entropy", 0),
    _if("model.mask.size model.mask.num_coefficients loss.dct*", "model.mask.head", "grid"),
    _unless("model.mask.hidden_features", "model.mask.head", "dct"),
    _unless("model.mask.grid_size", "model.mask.head", "grid"),
    # The fusion.
    _unless("model.freqfusion.* model.ham.compress_ratio", "model.fusion", "freqfusion"),
    Rule(
        _fusion("compressed_channels"),
        lambda v: v.get("model.head") == "ham" and v["model.ham.compress_ratio"] > 0,
        "with {model.head} and {model.ham.compress_ratio}; it needs that ratio to be 0",
    ),
    _unless(_fusion("comp_feat_upsample", "centred_window"), _fusion("semi_conv"), True),
    _unless(_fusion("upsample_mode", "align_corners"), _fusion("semi_conv"), False),
    _if(_fusion("align_corners"), _fusion("upsample_mode"), "nearest"),
    _unless(_fusion("highpass_kernel", "hr_residual"), _fusion("use_high_pass"), True),
    _unless(_fusion("feature_resample_*", "direction_feat"), _fusion("feature_resample"), True),
    # Inference.
    _if("eval.window", "eval.mode", "whole"),
    Rule("eval.stride", lambda v: not _slides(v), "with {eval.mode}; it needs eval.mode=slide"),
    # The data.
    Rule(
        "data.image_key data.mask_key",
        lambda v: bool(v["data.path"]) and not v["data.path"].startswith(("tfds:", "gs://")),
        "with {data.path}; it needs a path that starts with tfds:",
    ),
    Rule(
        "data.num_classes data.max_instances data.max_keypoints data.keep_empty",
        lambda v: v["command"] != "train",
        "outside training",
    ),
    Rule(
        "data.*path data.*_split data.*_key data.class_names data.*_label data.mask_size "
        "data.*_glob data.mask_values data.max_bad_files data.crowds eval.alphas",
        lambda v: v["command"] == "predict",
        "on predict, which reads no labels and scores nothing",
    ),
)


def rules_against(key: str, values: Values) -> Iterator[Rule]:
    """The rules by which nothing reads `key`."""
    for rule in RULES:
        is_named = any(fnmatch.fnmatchcase(key, pattern) for pattern in rule.keys.split())
        if is_named and rule.when(values):
            yield rule


def explain(key: str, rule: Rule, values: Values) -> str:
    """One line of an error."""
    why = rule.why
    for name, value in values.items():
        why = why.replace(f"{{{name}}}", f"{name}={value}")
    return f"{key}={values[key]} has no effect {why}"
