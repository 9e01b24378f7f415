"""Config keys that tasks share, which docs/config.md explains."""

from freqjax.settings import Schema, Setting, choice, flag, pair, several, text, whole

SIDE = whole(1, 1, 2**14)

_LEVELS = pair((), whole(0, 0, 2**16 - 1), optional=True)
MAX_CLASSES = 4096
NUM_CLASSES = whole(0, 0, MAX_CLASSES)

COMMON: Schema = {
    "data.path": text(),
    "data.train_split": text("train"),
    "data.val_split": text("val"),
    "data.cache_dir": text(),
    "data.allow_changes": flag(False),
    "data.intensity_range": Setting(
        (),
        lambda ends: _LEVELS.accepts(ends) and sorted(set(ends)) == list(ends),
        "() or a rising pair from 0 to 65535",
    ),
    "data.check_intensity": flag(True),
    "model.dtype": choice("auto", "float32", "bfloat16"),
    "model.backbone.weights": text(),
    "model.backbone.depth": choice(50, 18, 34, 101),
    "model.backbone.stem": choice("plain", "v1c"),
    "model.backbone.stride_in_1x1": flag(False),
    "model.backbone.groups": whole(1),
    "model.backbone.group_width": whole(8),
    "model.backbone.width": whole(64, 2),
    "model.backbone.blocks": several((), whole(1)),
    "model.backbone.frozen_stages": whole(-1, -1, 4),
    "model.backbone.frozen_norm": flag(False),
    "model.backbone.remat": flag(False),
    "eval.batch_size": whole(1),
}

FREQFUSION: Schema = {
    "model.freqfusion.compressed_channels": whole(64),
    "model.freqfusion.lowpass_kernel": whole(5),
    "model.freqfusion.highpass_kernel": whole(3),
    "model.freqfusion.encoder_kernel": whole(3),
    "model.freqfusion.encoder_dilation": whole(1),
    "model.freqfusion.hamming_window": flag(True),
    "model.freqfusion.semi_conv": flag(True),
    "model.freqfusion.comp_feat_upsample": flag(True),
    "model.freqfusion.upsample_mode": choice("nearest", "bilinear", "bicubic"),
    "model.freqfusion.align_corners": flag(False),
    "model.freqfusion.use_high_pass": flag(True),
    "model.freqfusion.hr_residual": flag(True),
    "model.freqfusion.feature_resample": flag(True),
    "model.freqfusion.feature_resample_group": whole(4),
    "model.freqfusion.feature_resample_norm": flag(True),
    "model.freqfusion.direction_feat": choice("sim_concat", "sim"),
    "model.freqfusion.padding": choice("zeros", "reflect"),
}
