"""Scores of predictions."""

from freqjax.metrics.coco import average_precision
from freqjax.metrics.confusion import Confusion

__all__ = ["Confusion", "average_precision"]
