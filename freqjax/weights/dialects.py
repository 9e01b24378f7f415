"""Other frameworks' names and pixel conventions, translated into ours."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from freqjax.errors import InputError
from freqjax.pixels import MEAN, STD
from freqjax.weights.convert import CONSTANTS

Rules = Sequence[tuple[str, Any]]  # Substitutions, applied to each key in turn.


def _stage(match: re.Match[str]) -> str:
    return f"layer{int(match[1]) - 1}.{match[2]}."


_CAFFE2: Rules = [
    (r"^res_conv1_", "conv1_"),
    (r"^res(\d)_(\d+)_", _stage),
    (r"branch1_bn_", "downsample.1_"),
    (r"branch1_", "downsample.0_"),
    (r"branch2([abc])_", lambda match: f"conv{'abc'.index(match[1]) + 1}_"),
    (r"conv(\d)_bn_", r"bn\1_"),
    # The short endings are Caffe2's own. detectron2's copies of MSRA's files have the long ones.
    (r"_(w|s|gamma)$", ".weight"),
    (r"_(b|beta)$", ".bias"),
    (r"_(rm|running_mean)$", ".running_mean"),
    (r"_(riv|running_var)$", ".running_var"),
]
_DETECTRON2: Rules = [
    (r"^backbone\.bottom_up\.(stem\.)?", "backbone."),
    (r"(?<=^backbone\.)res(\d)\.(\d+)\.", _stage),
    (r"shortcut\.norm", "downsample.1"),
    (r"shortcut", "downsample.0"),
    (r"conv(\d)\.norm", r"bn\1"),
    (r"^backbone\.fpn_lateral(\d)", lambda match: f"neck.lateral_convs.{int(match[1]) - 2}.conv"),
    (r"^backbone\.fpn_output(\d)", lambda match: f"neck.fpn_convs.{int(match[1]) - 2}.conv"),
    (r"^proposal_generator\.rpn_head", "rpn"),
    (r"^roi_heads\.box_(head|predictor)", "box_head"),
    (r"^roi_heads\.", ""),
]
_MMDETECTION: Rules = [
    (r"^rpn_head\.rpn_conv", "rpn.conv"),
    (r"^rpn_head\.rpn_cls", "rpn.objectness_logits"),
    (r"^rpn_head\.rpn_reg", "rpn.anchor_deltas"),
    (r"^roi_head\.", ""),
    (r"^bbox_head\.shared_fcs\.(\d)", lambda match: f"box_head.fc{int(match[1]) + 1}"),
    (r"^bbox_head\.fc_cls", "box_head.cls_score"),
    (r"^bbox_head\.fc_reg", "box_head.bbox_pred"),
    (r"^mask_head\.convs\.(\d)\.conv", lambda match: f"mask_head.mask_fcn{int(match[1]) + 1}"),
    (r"^mask_head\.upsample", "mask_head.deconv"),
    (r"^mask_head\.conv_logits", "mask_head.predictor"),
]
# transformers 5 has these names for a DINOv2 in memory. Its files on the hub have ours.
_TRANSFORMERS: Rules = [
    (r"attention\.q_proj", "attention.attention.query"),
    (r"attention\.k_proj", "attention.attention.key"),
    (r"attention\.v_proj", "attention.attention.value"),
    (r"attention\.o_proj", "attention.output.dense"),
]
_ANC_NET: Rules = [
    (r"^FeatureExtraction\.model\.0", "backbone.conv1"),
    (r"^FeatureExtraction\.model\.1", "backbone.bn1"),
    (r"^FeatureExtraction\.model\.(\d)", lambda match: f"backbone.layer{int(match[1]) - 3}"),
    (r"^(SS|NeighConsensus)\.", r"head.\1."),
]
# For each: how one of its keys begins, and its rules. The last takes all other files, timm's too.
_DIALECTS: dict[str, tuple[str, Rules]] = {
    "Caffe2": ("res_conv1_bn_", _CAFFE2),
    "detectron2": ("backbone.bottom_up.", _DETECTRON2),
    "mmdetection": ("rpn_head.", _MMDETECTION),
    "ANC-Net": ("FeatureExtraction.", _ANC_NET),
    "transformers": ("encoder.layer.", _TRANSFORMERS),
    "mmsegmentation": ("", [(r"dwconv\.dwconv", "dwconv")]),
}
_SPARE = {
    rf"({'|'.join(CONSTANTS)}|cell_anchors\.\d+)$": "a constant",
    r"^pixel_(mean|std)$": "folded into the first convolution",
    r"^SS\.conv2\.|^(conv1|res\d_\d+_branch(1|2[abc]))_b$": "never read by its own model",
    r"_momentum$|^(lr|model_iter|weight_decay)$": "an optimiser's state",
}


@dataclasses.dataclass(frozen=True)
class Translation:
    """A state dict under our names.

    Attributes:
        dialect: Whose names it had.
        arrays: By our names, in PyTorch's layouts.
        skipped: Why each of the other keys is left out.
        options: Options of the backbone that the weights need, but that change no array's shape.
    """

    dialect: str
    arrays: dict[str, np.ndarray]
    skipped: dict[str, str]
    options: dict[str, Any]

    def check_options(self, backbone: Any) -> None:
        """Refuses a backbone that sets one of `options` otherwise, which would load silently.

        Call this once the arrays are known to fit, or the advice may be wrong.
        """
        for name, needed in self.options.items():
            if (own := vars(backbone).get(name, needed)) != needed:
                raise InputError(
                    f"The weights were trained with {name}={needed}, and would give wrong features "
                    f"with {own}. Set model.backbone.{name}={needed}."
                )


def translate(state: dict[str, np.ndarray]) -> Translation:
    """Renames the keys, and makes the first convolution take our RGB and normalisation."""
    state = {key.removeprefix("module."): array for key, array in state.items()}
    dialect = next(
        name
        for name, (start, _) in _DIALECTS.items()
        if not start or any(key.startswith(start) for key in state)
    )
    skipped = {key: why for key in state for spare, why in _SPARE.items() if re.search(spare, key)}
    rules = _DIALECTS[dialect][1]
    arrays = {_renamed(key, rules): array for key, array in state.items() if key not in skipped}
    is_caffe = dialect in ("Caffe2", "detectron2") and _takes_bgr(state)
    grouped = _is_resnext(arrays)
    if dialect in ("Caffe2", "detectron2"):
        arrays |= _missing_statistics(arrays)
        _fold_pixels(arrays, state, is_caffe, grouped)
    # Of the published ResNets, only MSRA's stride in their 1x1 convolutions.
    return Translation(dialect, arrays, skipped, {"stride_in_1x1": is_caffe and not grouped})


def _is_resnext(arrays: dict[str, np.ndarray]) -> bool:
    """Its grouped 3x3 convolutions have fewer inputs for each filter than they have filters."""
    kernels = (x for key, x in arrays.items() if key.endswith("layer1.0.conv2.weight"))
    return any(x.ndim == 4 and x.shape[1] < x.shape[0] for x in kernels)


def _renamed(key: str, rules: Rules) -> str:
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key


def _takes_bgr(state: dict[str, np.ndarray]) -> bool:
    """ImageNet's red has the highest mean. A file that holds no means has detectron2's default."""
    means = state.get("pixel_mean", np.array(MEAN[::-1])).ravel()
    return bool(means[0] < means[-1])


def _missing_statistics(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Caffe2 folds a frozen BatchNorm's statistics into its scale and bias."""
    layers = (
        key.removesuffix("weight")
        for key, array in arrays.items()
        if key.endswith(".weight") and array.ndim == 1
    )
    return {
        layer + name: np.full_like(arrays[f"{layer}weight"], value)
        for layer in layers
        for name, value in (("running_mean", 0), ("running_var", 1))
        if layer + name not in arrays
    }


def _fold_pixels(
    arrays: dict[str, np.ndarray], state: dict[str, np.ndarray], is_bgr: bool, grouped: bool
) -> None:
    """Folds the weights' channel order and pixel scale into the first convolution.

    Other means cannot be folded in exactly, because of the zero padding, so they are refused.
    """
    order = slice(None, None, -1 if is_bgr else 1)
    means = state.get("pixel_mean", np.array(MEAN)[order]).ravel()[order]
    spreads = state.get("pixel_std", np.array(STD if grouped else (1, 1, 1))[order]).ravel()[order]
    if means.shape != (3,) or not np.allclose(means, MEAN, atol=0.01):
        raise InputError(f"The weights subtract the means {means}, and only ImageNet's are known.")
    for key in {"conv1.weight", "backbone.conv1.weight"} & arrays.keys():
        arrays[key] = arrays[key][:, order] * np.divide(STD, spreads)[:, None, None]
