"""Boundary AP (Cheng et al., CVPR 2021): COCO's mask AP, with a stricter measure of overlap."""

import collections
import functools
from collections.abc import Hashable, Sequence

import hotcoco
import numpy as np

from freqjax.metrics.boundaries import boundary_depth, is_rim
from freqjax.metrics.coco import STANDARD_DETECTIONS, Entry

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)

Judged = tuple[float, np.ndarray]  # A score, and for each threshold: 1 hit, 0 false, -1 ignored.


def boundary_average_precision(
    annotations: Sequence[Entry],
    results: Sequence[Entry],
    max_detections: int = STANDARD_DETECTIONS,
) -> float | None:
    """The mean over categories and thresholds, or None without any true object.

    Two masks overlap by the lesser of their IoU and that of their boundaries. The arguments are
    those of `average_precision`, with each "segmentation" as run lengths.
    """
    groups: dict[Hashable, dict[Hashable, tuple[list[Entry], list[Entry]]]] = {}
    for side, entries in enumerate((annotations, results)):
        for entry in entries:
            images = groups.setdefault(entry["category_id"], {})
            images.setdefault(entry["image_id"], ([], []))[side].append(entry)
    counts = collections.Counter(e["category_id"] for e in annotations if not e["iscrowd"])
    scores = [
        _area_under_curves(
            [x for image in groups[category].values() for x in _judge(*image, max_detections)],
            count,
        )
        for category, count in counts.items()
    ]
    return float(np.mean(scores)) if scores else None


def _judge(truth: list[Entry], found: list[Entry], max_detections: int) -> list[Judged]:
    """For one image and category: best first, each result takes the free object that fits best."""
    found = sorted(found, key=lambda entry: -entry["score"])[:max_detections]
    if not (truth and found):
        return [(entry["score"], np.zeros(len(_THRESHOLDS), int)) for entry in found]
    crowds = np.array([entry["iscrowd"] for entry in truth], bool)
    free, judged = np.tile(~crowds, (len(_THRESHOLDS), 1)), []
    for entry, row in zip(found, _overlaps(truth, found, crowds), strict=True):
        open_overlaps = free * row
        is_hit = open_overlaps.max(axis=1) >= _THRESHOLDS
        free[is_hit, open_overlaps.argmax(axis=1)[is_hit]] = False
        is_on_crowd = (row * crowds).max() >= _THRESHOLDS
        judged.append((entry["score"], np.where(is_hit, 1, -is_on_crowd.astype(int))))
    return judged


def _overlaps(truth: list[Entry], found: list[Entry], crowds: np.ndarray) -> np.ndarray:
    """[results, objects]. Only masks that overlap enough to match are decoded."""
    masks = [entry["segmentation"] for entry in (*found, *truth)]
    overlaps = np.array(hotcoco.mask.iou(masks[: len(found)], masks[len(found) :], crowds.tolist()))

    @functools.cache
    def boundary(index: int) -> dict[str, object]:
        mask = hotcoco.mask.decode(masks[index])
        rim = is_rim(mask, boundary_depth(mask.shape)) & mask.astype(bool)
        return hotcoco.mask.encode(np.asfortranarray(rim, np.uint8))

    for row, column in np.argwhere((overlaps >= _THRESHOLDS[0]) & ~crowds):
        of_rims = hotcoco.mask.iou([boundary(row)], [boundary(len(found) + column)], [False])
        overlaps[row, column] = min(overlaps[row, column], of_rims[0][0])
    return overlaps


def _area_under_curves(judged: list[Judged], num_objects: int) -> float:
    """The best precision from each of 101 recalls on, averaged over those and the thresholds."""
    if not judged:
        return 0.0
    verdicts = np.array([row for _, row in sorted(judged, key=lambda pair: -pair[0])]).T
    hits, counted = (verdicts == 1).cumsum(axis=1), (verdicts >= 0).cumsum(axis=1)
    best_ahead = np.maximum.accumulate((hits / np.maximum(counted, 1))[:, ::-1], axis=1)[:, ::-1]
    curves = [
        np.append(precision, 0)[np.searchsorted(recall, _RECALLS)]
        for precision, recall in zip(best_ahead, hits / num_objects, strict=True)
    ]
    return float(np.mean(curves))
