"""Scores and predictions for people to read."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from freqjax.data.semantic import Example
from freqjax.metrics import Confusion

_PANEL = 192  # Longer side of each picture.
_GAP = 4
_LINE = 16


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
    width = max(len(name) for name, *_ in rows + means)

    def line(name: str, *values: float | None) -> str:
        cells = ("-" if value is None else f"{value:.4f}" for value in values)
        return name.ljust(width) + "".join(cell.rjust(10) for cell in cells)

    header = "class".ljust(width) + "IoU".rjust(10) + "accuracy".rjust(10)
    rule = "-" * len(header)
    return "\n".join([header, rule, *(line(*r) for r in rows), rule, *(line(*r) for r in means)])


def picture(
    examples: Sequence[Example], predictions: Sequence[np.ndarray], names: Sequence[str]
) -> Image.Image:
    """A column for each example (image, labels, prediction) and a legend. Void is black."""
    hues = (
        colorsys.hsv_to_rgb(0.6 + 0.382 * n, 0.65, 1 - 0.17 * (n % 3)) for n in range(len(names))
    )
    palette = (255 * np.array([*hues, (0, 0, 0)])).astype(np.uint8)  # VOID indexes the last.
    columns = [
        [_panel(array) for array in (example.image, palette[example.labels], palette[predicted])]
        for example, predicted in zip(examples, predictions, strict=True)
    ]
    shown = [*(example.labels for example in examples), *predictions]
    legend = sorted({int(label) for labels in shown for label in np.unique(labels) if label >= 0})
    row_height = _LINE + max(column[0].height for column in columns) + _GAP
    legend_left = len(columns) * (_PANEL + _GAP) + _GAP
    size = legend_left + _PANEL * 2 // 3, max(3 * row_height, _LINE * (len(legend) + 1))
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    for row, title in enumerate(("image", "labels", "prediction")):
        draw.text((_GAP, row * row_height + 2), title, fill="black")
        for index, column in enumerate(columns):
            sheet.paste(column[row], (_GAP + index * (_PANEL + _GAP), row * row_height + _LINE))
    for index, label in enumerate(legend, start=1):
        top = index * _LINE
        draw.rectangle((legend_left, top, legend_left + 11, top + 11), fill=tuple(palette[label]))
        draw.text((legend_left + _LINE, top), names[label], fill="black")
    return sheet


def _panel(rgb: np.ndarray) -> Image.Image:
    ratio = _PANEL / max(rgb.shape[:2])
    size = max(round(rgb.shape[1] * ratio), 1), max(round(rgb.shape[0] * ratio), 1)
    return Image.fromarray(rgb).resize(size, Image.Resampling.BOX)
