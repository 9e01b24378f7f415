"""Semantic segmentation."""

from freqjax.tasks.semantic.predictor import Predictor
from freqjax.tasks.semantic.task import SemanticTask

__all__ = ["Predictor", "SemanticTask"]
