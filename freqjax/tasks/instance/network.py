"""From a config to a Mask R-CNN."""

import functools
import math

from ml_collections import ConfigDict

from freqjax.errors import InputError
from freqjax.layers import DCTMaskHead
from freqjax.layers.dense import lecun_uniform
from freqjax.metrics.coco import STANDARD_DETECTIONS
from freqjax.models import FPN, RPN, Anchors, BoxHead, GridMaskHead, MaskRCNN, ResNet
from freqjax.tasks.fusion import freqfusion_with

_PROPOSALS_FOR_AN_OBJECT = 4


def make_detector(
    config: ConfigDict, backbone: ResNet, num_classes: int, most_instances: int
) -> MaskRCNN:
    """The caps on proposals and detections leave room for `most_instances` in an image."""
    options, dtype = config.model, backbone.dtype
    _check(options)
    anchors = Anchors(options.rpn.anchor_size, options.rpn.anchor_ratios)
    least_proposals = _PROPOSALS_FOR_AN_OBJECT * most_instances
    return MaskRCNN(
        backbone,
        _make_neck(options, backbone),
        RPN(options.neck_features, anchors, options.rpn.samples, dtype),
        BoxHead(num_classes, options.box.features, dtype),
        _make_mask_head(options.mask, backbone, num_classes),
        mask_size=options.mask.size,
        sampling_ratio=options.sampling_ratio,
        proposals=max(options.rpn.proposals, least_proposals),
        train_candidates=max(options.rpn.candidates, least_proposals),
        rois=options.box.rois,
        foreground_rois=options.box.foreground_rois,
        max_detections=config.eval.max_detections or _detection_cap(most_instances),
        score_threshold=config.eval.score_threshold,
        nms_threshold=config.eval.nms_threshold,
    )


def _detection_cap(most_instances: int) -> int:
    """COCO's 100 if that is enough; else half as many again as there are objects, in hundreds."""
    if most_instances <= STANDARD_DETECTIONS:
        return STANDARD_DETECTIONS
    return math.ceil(1.5 * most_instances / 100) * 100


def _make_neck(options: ConfigDict, backbone: ResNet) -> FPN:
    neck = functools.partial(FPN, options.neck_features, options.fusion, dtype=backbone.dtype)
    if options.fusion == "freqfusion":
        return neck(freqfusion_with(**options.freqfusion), extra_level="conv")
    return neck(extra_level="subsample", kernel_init=lecun_uniform)


def _make_mask_head(
    options: ConfigDict, backbone: ResNet, num_classes: int
) -> DCTMaskHead | GridMaskHead:
    trunk = {"features": options.features, "num_convs": options.num_convs, "dtype": backbone.dtype}
    if options.head == "grid":
        return GridMaskHead(num_classes=num_classes, **trunk)
    return DCTMaskHead(
        hidden_features=options.hidden_features, num_coefficients=options.num_coefficients, **trunk
    )


def _check(options: ConfigDict) -> None:
    if not options.rpn.anchor_ratios:
        raise InputError("model.rpn.anchor_ratios needs at least one ratio, such as (1.0,).")
    if options.box.foreground_rois > options.box.rois:
        raise InputError(
            f"model.box.foreground_rois={options.box.foreground_rois} is over model.box.rois="
            f"{options.box.rois}. The usual share is a quarter."
        )
    if options.mask.head == "dct" and options.mask.num_coefficients > options.mask.size**2:
        raise InputError(
            f"model.mask.num_coefficients must be at most {options.mask.size**2}, the square of "
            "model.mask.size."
        )
