"""Boundary IoU (Cheng et al., CVPR 2021), for maps of classes."""

import math

import cv2
import numpy as np

from freqjax.metrics.confusion import Confusion

_SHARE_OF_DIAGONAL = 0.02


def boundary_confusion(
    labels: np.ndarray, predictions: np.ndarray, *, num_classes: int, ignore_label: int
) -> Confusion:
    """Counts whose `iou()`, but for its last entry, is each class's boundary IoU.

    A boundary is what 3x3 erosions take off a class's mask, as many as 2% of the diagonal. Ignored
    pixels belong to no mask on either side, and the last class is all that is not boundary.
    """
    depth, ignored = boundary_depth(labels.shape), labels == ignore_label
    true, predicted = (
        np.where(is_rim(np.where(ignored, -1, x), depth), x, num_classes)
        for x in (labels.astype(np.int32, copy=False), predictions.astype(np.int32, copy=False))
    )
    true[ignored] = -1
    return Confusion.of(true, predicted, num_classes=num_classes + 1, ignore_label=-1)


def boundary_depth(size: tuple[int, ...]) -> int:
    """The width of a boundary, in pixels, on an image of this size."""
    return max(round(_SHARE_OF_DIAGONAL * math.hypot(*size)), 1)


def is_rim(classes: np.ndarray, depth: int) -> np.ndarray:
    """Within `depth` steps, diagonal ones included, of another class or of the outside."""
    padded = np.pad(classes.astype(np.int16), 1, constant_values=-2)
    spread = cv2.morphologyEx(padded, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[1:-1, 1:-1]
    return cv2.distanceTransform((spread == 0).view(np.uint8), cv2.DIST_C, 3) < depth
