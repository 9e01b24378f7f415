"""Semantic correspondence."""

from freqjax.tasks.correspondence.predictor import Matches, Predictor
from freqjax.tasks.correspondence.task import CorrespondenceTask

__all__ = ["CorrespondenceTask", "Matches", "Predictor"]
