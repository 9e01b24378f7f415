"""PyTorch state dicts and hub weights as Flax variables."""

from freqjax.weights.backbones import merge_backbone, pretrained_backbone
from freqjax.weights.convert import from_torch
from freqjax.weights.sources import read_state_dict

__all__ = ["from_torch", "merge_backbone", "pretrained_backbone", "read_state_dict"]
