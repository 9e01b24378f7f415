"""Semantic correspondence."""

from freqjax.data.correspondence.augment import Augmentation
from freqjax.tasks.correspondence.options import DataOptions, Inference, Loss
from freqjax.tasks.correspondence.predictor import Matches, Predictor
from freqjax.tasks.correspondence.task import Correspondence

__all__ = [
    "Augmentation",
    "Correspondence",
    "DataOptions",
    "Inference",
    "Loss",
    "Matches",
    "Predictor",
]
