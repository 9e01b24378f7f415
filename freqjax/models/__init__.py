"""Backbones, necks, heads and whole networks.

Parameters are named as in the authors' state dicts, with "_" for ".", so `weights.from_torch`
needs no table of names.
"""

from freqjax.models.anc_net import ANCNet
from freqjax.models.anchors import Anchors
from freqjax.models.box_head import BoxHead, Detections
from freqjax.models.fpn import FPN
from freqjax.models.grid_head import GridMaskHead
from freqjax.models.mask_rcnn import MaskRCNN, Truth
from freqjax.models.resnet import ResNet
from freqjax.models.rpn import RPN
from freqjax.models.segmenter import FCNHead, FPNHead, Segmenter

__all__ = [
    "FPN",
    "RPN",
    "ANCNet",
    "Anchors",
    "BoxHead",
    "Detections",
    "FCNHead",
    "FPNHead",
    "GridMaskHead",
    "MaskRCNN",
    "ResNet",
    "Segmenter",
    "Truth",
]
