"""Scores and predictions for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from freqjax.data.geometry import scaled_crop
from freqjax.data.semantic.split import Example
from freqjax.metrics import Confusion
from freqjax.tasks import display

_PANEL = 192  # Longer side of each picture.
_MEANS = {"iou": "miou", "boundary_iou": "boundary_iou", "accuracy": "mean_accuracy"}


def summarise(
    confusion: Confusion, rims: Confusion, names: Sequence[str], void_class: int
) -> dict[str, Any]:
    """Scores as fractions of 1. A listed class that is ignored, `void_class`, has none."""
    columns = {
        "iou": confusion.iou(),
        "boundary_iou": rims.iou()[:-1],
        "accuracy": confusion.accuracy(),
    }
    if 0 <= void_class < len(names):
        columns["iou"][void_class] = columns["boundary_iou"][void_class] = np.nan
    pixels = confusion.counts.sum(axis=1).tolist()
    return {
        **{mean: float(np.nanmean(columns[key])) for key, mean in _MEANS.items()},
        "pixel_accuracy": confusion.pixel_accuracy(),
        "classes": [
            {
                "name": name,
                **{key: or_none(x[n]) for key, x in columns.items()},
                "pixels": pixels[n],
                **({"ignored": True} if n == void_class else {}),
            }
            for n, name in enumerate(names)
        ],
    }


def or_none(value: float) -> float | None:
    """JSON has no NaN."""
    return None if np.isnan(value) else float(value)


def table(scores: Mapping[str, Any]) -> str:
    """IoU, boundary IoU and accuracy by class, then their means."""
    rows = [
        (row["name"] + " (ignored)" * ("ignored" in row), *(row[key] for key in _MEANS))
        for row in scores["classes"]
    ]
    means = [
        ("mean (mIoU)", *(scores[mean] for mean in _MEANS.values())),
        ("all pixels", None, None, scores["pixel_accuracy"]),
    ]
    return display.format_table(("class", "IoU", "boundary", "accuracy"), rows, means)


def picture(
    examples: Sequence[Example], predictions: Sequence[np.ndarray], names: Sequence[str]
) -> Image.Image:
    """A column for each example (image, labels, prediction) and a legend. Void is black."""
    columns = [
        [
            display.panel(e.image, _PANEL),
            paint(e.labels, len(names), _PANEL),
            paint(predicted, len(names), _PANEL),
        ]
        for e, predicted in zip(examples, predictions, strict=True)
    ]
    shown = [*(example.labels for example in examples), *predictions]
    return display.sheet(("image", "labels", "prediction"), columns, legend(shown, names))


def paint(labels: np.ndarray, num_classes: int, side: int) -> Image.Image:
    """Labels in their classes' colours, with a longer side of `side`."""
    colours = np.pad(display.palette(num_classes), [(0, 1), (0, 0)])  # VOID indexes the last.
    size = display.fitted(labels.shape, side)
    return Image.fromarray(colours[scaled_crop(labels, size, (0, 0), size, nearest=True)])


def blend(image: np.ndarray, labels: np.ndarray, num_classes: int, side: int) -> Image.Image:
    """An image under its labels."""
    return Image.blend(display.panel(image, side), paint(labels, num_classes, side), 0.5)


def legend(labels: Sequence[np.ndarray], names: Sequence[str]) -> display.Legend:
    """The classes that occur in any of `labels`."""
    present = np.zeros(len(names) + 1, bool)
    for line in (line for array in labels for line in array):
        present[line] = True
    colours = display.palette(len(names))
    return [(names[label], colours[label]) for label in np.flatnonzero(present[:-1]).tolist()]


def overlay(image: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Image.Image:
    """A prediction on its image, beside the legend."""
    side = min(max(labels.shape), display.OVERLAY_SIDE)
    return display.sheet([""], [[blend(image, labels, len(names), side)]], legend([labels], names))
