"""From a config to a Mask R-CNN."""

import functools
from typing import Any

from ml_collections import ConfigDict

from freqjax.config.networks.backbones import make_backbone
from freqjax.config.networks.fusion import freqfusion_with
from freqjax.errors import InputError
from freqjax.layers import ConvDCTMaskHead, DCTMaskHead
from freqjax.layers.dense import lecun_uniform
from freqjax.models import FPN, RPN, Anchors, BoxHead, GridMaskHead, MaskRCNN
from freqjax.models.mask_rcnn import MaskHead


def make_detector(config: ConfigDict, num_classes: int, dtype: Any) -> MaskRCNN:
    """The whole network. The task adds the thresholds, and raises the caps to suit its data."""
    options, backbone = config.model, make_backbone(config, dtype)
    _check(options)
    anchors = Anchors(options.rpn.anchor_size, options.rpn.anchor_ratios)
    return MaskRCNN(
        backbone,
        _make_neck(options, dtype),
        RPN(options.neck_features, anchors, options.rpn.samples, dtype),
        BoxHead(num_classes, options.box.features, dtype),
        _make_mask_head(options.mask, num_classes, dtype),
        mask_size=options.mask.size,
        sampling_ratio=options.sampling_ratio,
        proposals=options.rpn.proposals,
        train_candidates=options.rpn.candidates,
        rois=options.box.rois,
        foreground_rois=options.box.foreground_rois,
    )


def _make_neck(options: ConfigDict, dtype: Any) -> FPN:
    neck = functools.partial(FPN, options.neck_features, options.fusion, dtype=dtype)
    if options.fusion == "freqfusion":
        return neck(freqfusion_with(**options.freqfusion), extra_level="conv")
    return neck(extra_level="subsample", kernel_init=lecun_uniform)


def _make_mask_head(options: ConfigDict, num_classes: int, dtype: Any) -> MaskHead:
    trunk = {"features": options.features, "num_convs": options.num_convs, "dtype": dtype}
    if options.head == "grid":
        return GridMaskHead(num_classes=num_classes, scale=options.grid_size // 14, **trunk)
    if options.head == "conv_dct":
        return ConvDCTMaskHead(
            num_coefficients=options.num_coefficients, mask_size=options.size, **trunk
        )
    return DCTMaskHead(
        hidden_features=options.hidden_features, num_coefficients=options.num_coefficients, **trunk
    )


def _check(options: ConfigDict) -> None:
    if options.backbone.output_stride != 32:
        raise InputError(
            "model.backbone.output_stride must be 32, because each level of the detector's pyramid "
            "has half the size of the one before."
        )
    if not options.rpn.anchor_ratios:
        raise InputError("model.rpn.anchor_ratios needs at least one ratio, such as (1.0,).")
    if options.box.foreground_rois > options.box.rois:
        raise InputError(
            f"model.box.foreground_rois={options.box.foreground_rois} is over model.box.rois="
            f"{options.box.rois}. The usual share is a quarter."
        )
    if options.mask.head != "grid" and options.mask.num_coefficients > options.mask.size**2:
        raise InputError(
            f"model.mask.num_coefficients must be at most {options.mask.size**2}, the square of "
            "model.mask.size."
        )
