"""What every reader of pair lists gives."""

import dataclasses
from pathlib import Path

import numpy as np

from freqjax.errors import InputError

MAX_KEYPOINTS = 1024
_MARGIN = 0.1  # The share of its side by which a point may lie outside an image.


@dataclasses.dataclass(frozen=True)
class Pair:
    """Two images and the keypoints that both show.

    Attributes:
        origin: The file and line that list it, for messages.
        source: The image that points are transferred into.
        target: The image that they come from.
        points: [N, 4] as (source x, source y, target x, target y), in pixels.
        category: The objects' class, or "".
        box: The source object's (x0, y0, x1, y1), if known.
        mirrored: The list asks for both images to be mirrored.
        split: The text of its cell in the list's split column, or "".
    """

    origin: str
    source: Path
    target: Path
    points: np.ndarray
    category: str = ""
    box: np.ndarray | None = None
    mirrored: bool = False
    split: str = ""


@dataclasses.dataclass(frozen=True)
class PairList:
    """The `pairs` of a split, and the name of the `protocol` that its data set is scored by."""

    pairs: list[Pair]
    protocol: str


def outside(points: np.ndarray, height: int, width: int) -> np.ndarray:
    """Which (x, y) [N, 2] lie too far outside an image to belong to it."""
    return (abs(points / (width, height) - 0.5) > 0.5 + _MARGIN).any(axis=1)


def visible(points: np.ndarray) -> np.ndarray:
    """The rows of [N, 4] that both images show. NaN, or -1 for x and y, marks a hidden point."""
    hidden = np.isnan(points).any(axis=1) | (points.reshape(-1, 2, 2) == -1).all(axis=2).any(axis=1)
    if hidden.all():
        raise InputError("has no keypoint that both images show; add one or remove the pair")
    if (~hidden).sum() > MAX_KEYPOINTS:
        raise InputError(f"has over {MAX_KEYPOINTS} keypoints; keep fewer")
    return points[~hidden]
