"""Scores of predictions."""

from freqjax.metrics.coco import average_precision
from freqjax.metrics.confusion import Confusion
from freqjax.metrics.keypoints import keypoint_extent, pck

__all__ = ["Confusion", "average_precision", "keypoint_extent", "pck"]
