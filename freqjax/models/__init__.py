"""Backbones, necks, heads and whole networks.

Parameters are named as in the authors' state dicts, with "_" for ".", so `weights.from_torch`
needs no table of names.
"""

from freqjax.models.fpn import FPN
from freqjax.models.resnet import ResNet
from freqjax.models.segmenter import FCNHead, FPNHead, Segmenter

__all__ = ["FPN", "FCNHead", "FPNHead", "ResNet", "Segmenter"]
