"""Losses as pure functions, computed in float32."""

from freqjax.losses.correspondence import keypoints
from freqjax.losses.detection import box_head, dct_mask, grid_mask, mask_rcnn, rpn
from freqjax.losses.pixels import cross_entropy, dice, segmentation

__all__ = [
    "box_head",
    "cross_entropy",
    "dct_mask",
    "dice",
    "grid_mask",
    "keypoints",
    "mask_rcnn",
    "rpn",
    "segmentation",
]
