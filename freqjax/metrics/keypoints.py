"""The percentage of correct keypoints."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def pck(
    predicted: ArrayLike,
    truth: ArrayLike,
    valid: ArrayLike,
    reference: ArrayLike,
    alphas: Sequence[float],
) -> np.ndarray:
    """Each pair's share of points within alpha times a reference length: [..., len(alphas)].

    Args:
        predicted: Points [..., N, 2].
        truth: Where they should be.
        valid: Booleans [..., N]. A pair with no valid point gives NaN.
        reference: Lengths [..., 1], or [..., 2] to measure x and y each by its own.
        alphas: The tolerances.
    """
    valid, errors = np.asarray(valid, bool), np.subtract(predicted, truth, dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        scaled = np.where(errors == 0, 0, errors / np.asarray(reference)[..., None, :])
        correct = (np.linalg.norm(scaled, axis=-1)[..., None] <= alphas) & valid[..., None]
        return correct.sum(axis=-2) / valid.sum(axis=-1)[..., None]


def keypoint_extent(points: ArrayLike, valid: ArrayLike) -> np.ndarray:
    """The longer side [..., 1] of the box around the `valid` [..., N] of `points` [..., N, 2]."""
    where = np.asarray(valid, bool)[..., None]
    points = np.asarray(points, float)
    low = points.min(-2, where=where, initial=np.inf)
    high = points.max(-2, where=where, initial=-np.inf)
    return (high - low).max(axis=-1, keepdims=True, initial=0)
