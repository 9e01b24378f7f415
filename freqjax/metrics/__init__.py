"""Scores of predictions."""

from freqjax.metrics.boundaries import boundary_confusion
from freqjax.metrics.boundary_ap import boundary_average_precision
from freqjax.metrics.coco import average_precision
from freqjax.metrics.confusion import Confusion
from freqjax.metrics.keypoints import keypoint_extent, pck
from freqjax.metrics.similarity import Similarity

__all__ = [
    "Confusion",
    "Similarity",
    "average_precision",
    "boundary_average_precision",
    "boundary_confusion",
    "keypoint_extent",
    "pck",
]
