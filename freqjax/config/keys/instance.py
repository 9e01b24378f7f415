"""The config keys of instance segmentation, which docs/config.md explains."""

from freqjax.config.keys.common import COMMON, FREQFUSION, NUM_CLASSES, SEGMENTATION_DATA, SIDE
from freqjax.config.settings import Schema, choice, flag, number, pair, several, text, whole
from freqjax.data.formats.records import MAX_INSTANCES
from freqjax.data.instance.crowds import POLICIES

_COUNT = 2**16

SCHEMA: Schema = {
    **COMMON,
    **FREQFUSION,
    **SEGMENTATION_DATA,
    "data.num_classes": NUM_CLASSES,
    "data.class_names": several((), text()),
    "data.max_instances": whole(0, 0, MAX_INSTANCES),
    "data.mask_size": choice(128, 192, 256, 512),
    "data.keep_empty": flag(True),
    "data.crowds": choice(*POLICIES),
    "augment.short_sides": several(range(640, 801, 32), SIDE),
    "augment.long_side": whole(1333, 1, 2**14),
    "augment.crop_size": pair((), SIDE, optional=True),
    "augment.flip": flag(True),
    "augment.colour_jitter": flag(False),
    "model.neck_features": whole(256),
    "model.fusion": choice("nearest", "bilinear", "freqfusion"),
    "model.sampling_ratio": whole(0, 0, 8),
    "model.rpn.anchor_size": number(32.0, 1),
    "model.rpn.anchor_ratios": several((0.5, 1.0, 2.0), number(1.0, 1 / 32, 32)),
    "model.rpn.samples": whole(256, 2, _COUNT),
    "model.rpn.candidates": whole(2000, 1, _COUNT),
    "model.rpn.proposals": whole(1000, 1, _COUNT),
    "model.box.features": whole(1024),
    "model.box.rois": whole(512, 1, _COUNT),
    "model.box.foreground_rois": whole(128, 1, _COUNT),
    "model.mask.head": choice("dct", "grid", "conv_dct"),
    "model.mask.grid_size": choice(28, 56),
    "model.mask.features": whole(256),
    "model.mask.num_convs": whole(4, 0),
    "model.mask.hidden_features": whole(1024),
    "model.mask.size": whole(128, 1, 512),
    "model.mask.num_coefficients": whole(300),
    "loss.dct": number(0.007),
    "loss.dct_distance": choice("l1", "l2", "smooth_l1"),
    "eval.short_side": whole(0, 0, 2**14),
    "eval.long_side": whole(0, 0, 2**14),
    "eval.score_threshold": number(0.05, 0, 1),
    "eval.nms_threshold": number(0.5, 0, 1),
    "eval.max_detections": whole(0, 0, 2 * MAX_INSTANCES),
}
