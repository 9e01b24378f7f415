"""The config keys of semantic segmentation, which docs/config.md explains."""

from freqjax.config.keys.common import COMMON, FREQFUSION, NUM_CLASSES, SEGMENTATION_DATA, SIDE
from freqjax.config.settings import Schema, choice, flag, number, pair, several, text, whole
from freqjax.data.labels import MAX_LABEL

_RATIO = number(1.0, 1 / 16, 16)

SCHEMA: Schema = {
    **COMMON,
    **FREQFUSION,
    **SEGMENTATION_DATA,
    "data.num_classes": NUM_CLASSES,
    "data.image_key": text("image"),
    "data.mask_key": text("mask"),
    "data.class_names": several((), text()),
    "data.ignore_label": whole(255, -MAX_LABEL, MAX_LABEL),
    "data.ignore_class": text(),
    "data.reduce_zero_label": flag(False),
    "augment.crop_size": pair((512, 512), SIDE),
    "augment.base_size": pair((), SIDE, optional=True),
    "augment.scale_range": pair((0.5, 2.0), _RATIO),
    "augment.max_class_share": number(0.75, 0, 1),
    "augment.flip": flag(True),
    "augment.colour_jitter": flag(True),
    "model.head": choice("fpn", "fcn", "uper", "ham", "light"),
    "model.light.num_convs": whole(0, 0),
    "model.ham.rank": whole(16),
    "model.ham.compress_ratio": whole(4, 0),
    "model.head_features": whole(128),
    "model.aux_features": whole(0, 0),
    "model.dropout": number(0.1, 0, 0.99),
    "model.neck_features": whole(256),
    "model.fusion": choice("freqfusion", "bilinear", "nearest"),
    "loss.cross_entropy": number(1.0),
    "loss.dice": number(0.0),
    "loss.focal_gamma": number(0.0),
    "loss.aux": number(0.4),
    "loss.class_weights": several((), number(1.0)),
    "loss.class_balance": number(0.0, 0, 1),
    "eval.mode": choice("auto", "whole", "slide"),
    "eval.base_size": pair((), SIDE, optional=True),
    "eval.window": pair((), SIDE, optional=True),
    "eval.stride": pair((), SIDE, optional=True),
    "eval.multiple": whole(0, 0, 1024),
    "eval.scales": several((1.0,), _RATIO),
    "eval.flip": flag(False),
}
