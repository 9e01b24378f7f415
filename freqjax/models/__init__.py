"""Backbones, necks, heads and whole networks.

Parameters are named as in the authors' state dicts, with "_" for ".", so `weights.from_torch`
needs no table of names.
"""

from freqjax.models.adapter import Adapter
from freqjax.models.anc_net import ANCNet
from freqjax.models.anchors import Anchors
from freqjax.models.backbones import MSCAN, Backbone, ConvNeXt, DINOv2, ResNet
from freqjax.models.box_head import BoxHead, Detections
from freqjax.models.fpn import FPN
from freqjax.models.grid_head import GridMaskHead
from freqjax.models.ham_head import HamHead
from freqjax.models.light_head import LightHead
from freqjax.models.mask_rcnn import MaskRCNN, Truth
from freqjax.models.rpn import RPN
from freqjax.models.segmenter import Segmenter
from freqjax.models.semantic_heads import FCNHead, FPNHead
from freqjax.models.uper_head import UPerHead

__all__ = [
    "FPN",
    "MSCAN",
    "RPN",
    "ANCNet",
    "Adapter",
    "Anchors",
    "Backbone",
    "BoxHead",
    "ConvNeXt",
    "DINOv2",
    "Detections",
    "FCNHead",
    "FPNHead",
    "GridMaskHead",
    "HamHead",
    "LightHead",
    "MaskRCNN",
    "ResNet",
    "Segmenter",
    "Truth",
    "UPerHead",
]
