"""Config keys that tasks share, which docs/config.md explains."""

from freqjax.config.networks import backbones
from freqjax.config.settings import (
    Schema,
    Setting,
    choice,
    custom,
    flag,
    number,
    pair,
    several,
    text,
    whole,
)
from freqjax.data.formats.records import MASK_VALUES
from freqjax.data.record import MAX_CLASSES

SIDE = whole(1, 1, 2**14)

_LEVELS = pair((), whole(0, 0, 2**16 - 1), optional=True)
NUM_CLASSES = whole(0, 0, MAX_CLASSES)

_FUNCTION = custom(callable, "a function")
_EXAMPLES = custom(
    lambda x: hasattr(x, "__len__") and hasattr(x, "__getitem__") and not isinstance(x, str),
    "a sequence of examples",
)

COMMON: Schema = {
    "custom.model": custom(callable, "a Linen module, or a function that builds one"),
    "custom.train_data": _EXAMPLES,
    "custom.val_data": _EXAMPLES,
    "custom.augment": _FUNCTION,
    "custom.loss": _FUNCTION,
    "custom.optimizer": custom(
        lambda x: hasattr(x, "update") and hasattr(x, "init"), "an optax optimiser"
    ),
    "custom.pretrained": _FUNCTION,
    "custom.callbacks": custom(
        lambda x: isinstance(x, tuple) and all(map(callable, x)), "a list of functions"
    ),
    "augment.vertical_flip": flag(False),
    "augment.rotation": number(0.0, 0, 180),
    "data.path": text(),
    "data.val_path": text(),
    "data.bands": several((), whole(0, 0)),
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
    **backbones.SCHEMA,
    "eval.batch_size": whole(1),
}

SEGMENTATION_DATA: Schema = {
    "data.image_glob": text(),
    "data.mask_glob": text(),
    "data.mask_values": choice(*MASK_VALUES),
    "data.max_bad_files": whole(0, 0),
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
    "model.freqfusion.code_length": number(0.0),
    "model.freqfusion.centred_window": flag(False),
}
