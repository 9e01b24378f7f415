"""Scores and predictions for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from freqjax.data.semantic import Example
from freqjax.metrics import Confusion
from freqjax.tasks import display

_PANEL = 192  # Longer side of each picture.


def summarise(confusion: Confusion, names: Sequence[str], void_class: int) -> dict[str, Any]:
    """Scores as fractions of 1. A listed class that is ignored, `void_class`, has none."""
    ious, accuracies = confusion.iou(), confusion.accuracy()
    if 0 <= void_class < len(names):
        ious[void_class] = np.nan
    pixels = confusion.counts.sum(axis=1)
    return {
        "miou": float(np.nanmean(ious)),
        "mean_accuracy": float(np.nanmean(accuracies)),
        "pixel_accuracy": confusion.pixel_accuracy(),
        "classes": [
            {"name": name, "iou": _or_none(iou), "accuracy": _or_none(accuracy), "pixels": int(n)}
            for name, iou, accuracy, n in zip(names, ious, accuracies, pixels, strict=True)
        ],
    }


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def table(scores: Mapping[str, Any]) -> str:
    """IoU and accuracy by class, then their means."""
    rows = [(row["name"], row["iou"], row["accuracy"]) for row in scores["classes"]]
    means = [
        ("mean (mIoU)", scores["miou"], scores["mean_accuracy"]),
        ("all pixels", None, scores["pixel_accuracy"]),
    ]
    return display.format_table(("class", "IoU", "accuracy"), rows, means)


def picture(
    examples: Sequence[Example], predictions: Sequence[np.ndarray], names: Sequence[str]
) -> Image.Image:
    """A column for each example (image, labels, prediction) and a legend. Void is black."""
    colours = np.pad(display.palette(len(names)), [(0, 1), (0, 0)])  # VOID indexes the last.
    columns = [
        [display.panel(rgb, _PANEL) for rgb in (e.image, colours[e.labels], colours[predicted])]
        for e, predicted in zip(examples, predictions, strict=True)
    ]
    shown = [*(example.labels for example in examples), *predictions]
    present = sorted({int(label) for labels in shown for label in np.unique(labels) if label >= 0})
    legend = [(names[label], colours[label]) for label in present]
    return display.sheet(("image", "labels", "prediction"), columns, legend)
