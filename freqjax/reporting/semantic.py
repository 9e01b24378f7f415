"""Scores and predictions for people to read."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from freqjax.data.geometry import scaled_crop
from freqjax.data.images import encode_mask
from freqjax.data.semantic.split import SemanticSplit
from freqjax.metrics import Confusion
from freqjax.reporting import display
from freqjax.reporting.predictions import Item, Rendered, Writer

_PANEL = 192  # Longer side of each picture.
_MEANS = {"iou": "miou", "boundary_iou": "boundary_iou", "accuracy": "mean_accuracy"}


def summarise(
    confusion: Confusion, boundaries: Confusion, names: Sequence[str], void_class: int
) -> dict[str, Any]:
    """Scores as fractions of 1. A listed class that is ignored, `void_class`, has none."""
    columns = {
        "iou": confusion.iou(),
        "boundary_iou": boundaries.iou()[:-1],
        "accuracy": confusion.accuracy(),
    }
    if 0 <= void_class < len(names):
        columns["iou"][void_class] = columns["boundary_iou"][void_class] = np.nan
    pixels = confusion.counts.sum(axis=1).tolist()
    # A class that is never labelled joins the usual means, with 0, once a pixel is predicted as it.
    labelled = {key: np.where(pixels, columns[key], np.nan) for key in ("iou", "boundary_iou")}
    return {
        **{mean: float(np.nanmean(columns[key])) for key, mean in _MEANS.items()},
        **{f"labelled_{_MEANS[key]}": float(np.nanmean(x)) for key, x in labelled.items()},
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


def picture(predict: Any, data: SemanticSplit, indices: Sequence[int]) -> Image.Image:
    """A column for each example (image, labels, prediction) and a legend. Void is black."""
    examples, names = [data[index] for index in indices], predict.class_names
    found = dict(predict.stream((e.image, n) for n, e in enumerate(examples)))
    predictions = [found[n] for n in range(len(examples))]
    columns = [
        [
            display.panel(data.bands.to_rgb(e.image), _PANEL),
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


def class_counts(data: SemanticSplit, names: Sequence[str]) -> display.ClassCounts:
    """The pixels of each class, held-out images included."""
    pixels, rows = data.class_pixels(), [f"{n} {name}" for n, name in enumerate(names)]
    remark = (
        f"ignored by data.ignore_label: its {data.ignored_pixels():,} pixels are neither "
        "trained on nor scored"
    )
    return display.ClassCounts(
        "pixels",
        {row: pixels.get(n, 0) for n, row in enumerate(rows)},
        {row: remark for n, row in enumerate(rows) if n == data.ignored_class},
    )


def draw_examples(
    examples: Sequence[Mapping[str, Any]], names: Sequence[str]
) -> tuple[list[Image.Image], display.Legend]:
    """Rows of training batches under their labels. Void and padding are dark."""
    panels = [blend(e["image"], e["labels"], len(names), 256) for e in examples]
    return panels, legend([e["labels"] for e in examples], names)


@dataclasses.dataclass
class MaskWriter(Writer):
    """Each image's labels as a PNG of class indices."""

    class_names: Sequence[str]

    def render(self, name: str, item: Item, images: Sequence[np.ndarray], result: Any) -> Rendered:
        """The mask, and its colours over the image."""
        entry = {"file_name": str(item.files[0]), "mask": f"masks/{name}.png"}
        files = {entry["mask"]: encode_mask(result)}
        return entry, overlay(images[0], result, self.class_names), files

    def summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """The classes, and each image's files."""
        return {"class_names": self.class_names, "images": entries}
