"""PyTorch state dicts and hub weights as Flax variables."""

from freqjax.weights.convert import from_torch
from freqjax.weights.sources import pretrained_resnet, read_state_dict

__all__ = ["from_torch", "pretrained_resnet", "read_state_dict"]
