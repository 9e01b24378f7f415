"""Semantic segmentation."""

from freqjax.data.semantic.augment import Augmentation
from freqjax.tasks.semantic.options import DataOptions, Inference, Loss
from freqjax.tasks.semantic.predictor import Predictor
from freqjax.tasks.semantic.task import Semantic

__all__ = ["Augmentation", "DataOptions", "Inference", "Loss", "Predictor", "Semantic"]
