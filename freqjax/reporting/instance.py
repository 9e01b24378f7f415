"""Scores and predictions, as COCO's results and for people to read."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from freqjax import ops
from freqjax.data.formats.records import Id
from freqjax.data.instance.instances import Instances
from freqjax.data.instance.masks import decode_rle, encode_window, rle_area
from freqjax.data.instance.split import InstanceSplit
from freqjax.metrics import average_precision, boundary_average_precision
from freqjax.reporting import display
from freqjax.reporting.predictions import Item, Rendered, Writer

Entries = list[dict[str, Any]]

_KINDS = ("mask", "box")
_SUMMARY = {
    "ap": "mean (AP)",
    "ap50": "at IoU 0.5",
    "ap75": "at IoU 0.75",
    "ap_small": "small objects",
    "ap_medium": "medium objects",
    "ap_large": "large objects",
}
_PANEL = 320
_SHOWN_FROM = 0.5
_MOST_LABELLED = 12  # With more objects, boxes and text would hide the masks.
_log = logging.getLogger(__name__)


def as_results(found: Instances, image_id: Id, category_ids: Sequence[Id | None]) -> Entries:
    """COCO's results. A class whose id is None has no place in them."""
    boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).tolist()
    rows = zip(found.classes, boxes, found.scores.tolist(), found.rles, strict=True)
    return [
        {
            "image_id": image_id,
            "category_id": category_ids[label],
            "bbox": box,
            "score": score,
            "segmentation": rle,
        }
        for label, box, score, rle in rows
        if category_ids[label] is not None
    ]


def summarise(
    sizes: Mapping[Any, tuple[int, int]],
    categories: Mapping[Id, str],
    annotations: Entries,
    results: Entries,
    max_detections: int,
) -> dict[str, Any]:
    """Mask and box scores as fractions of 1, overall and by class."""
    scores: dict[str, Any] = {}
    classes: Entries = [{"name": name, "id": key} for key, name in categories.items()]
    for kind in _KINDS:
        overall, by_class = average_precision(
            kind, sizes, list(categories), annotations, results, max_detections
        )
        scores |= {f"{kind}_{name}": value for name, value in overall.items()}
        for row, value in zip(classes, by_class, strict=True):
            row[f"{kind}_ap"] = value
    boundary_ap = boundary_average_precision(annotations, results, max_detections)
    return scores | {"boundary_ap": boundary_ap, "classes": classes}


def table(scores: Mapping[str, Any]) -> str:
    """AP of each class that occurs, then COCO's means."""
    rows = [(row["name"], row["mask_ap"], row["box_ap"]) for row in scores["classes"]]
    means = [
        (title, scores[f"mask_{key}"], scores[f"box_{key}"]) for key, title in _SUMMARY.items()
    ]
    occurring = [row for row in rows if row[1] is not None]
    boundary = [("Boundary AP", scores["boundary_ap"], None)]
    return display.format_table(("class", "mask AP", "box AP"), occurring, means + boundary)


def picture(predict: Any, data: InstanceSplit, indices: Sequence[int]) -> Image.Image:
    """A column for each image: its annotations above its confident results."""
    examples, ids = [data[index] for index in indices], data.ids_of(predict.class_names)
    found = dict(predict.stream((e.image, n) for n, e in enumerate(examples)))
    entries = [(data.annotations(e), as_results(found[n], 0, ids)) for n, e in enumerate(examples)]
    columns = [
        [overlay(data.bands.to_rgb(example.image), own, data.categories) for own in rows]
        for example, rows in zip(examples, entries, strict=True)
    ]
    shown = legend([entry for rows in entries for own in rows for entry in own], data.categories)
    return display.sheet(("labels", f"predictions from {_SHOWN_FROM}"), columns, shown)


def _confident(entries: Entries) -> Entries:
    return [entry for entry in entries if entry.get("score", 1) >= _SHOWN_FROM]


def _colours(categories: Mapping[Id, str]) -> dict[Id, np.ndarray]:
    return dict(zip(categories, display.palette(len(categories)), strict=True))


def legend(entries: Entries, categories: Mapping[Id, str]) -> display.Legend:
    """The classes that `overlay` would draw for these entries."""
    present = {entry["category_id"] for entry in _confident(entries)}
    return [(categories[key], rgb) for key, rgb in _colours(categories).items() if key in present]


def overlay(
    image: np.ndarray, entries: Entries, categories: Mapping[Id, str], side: int = _PANEL
) -> Image.Image:
    """An image under its annotations or confident results, each in its class's colour.

    White outlines tell neighbours apart. A few objects also get their boxes, names and scores.
    """
    shown, colours = _confident(entries), _colours(categories)
    pixels, outlines = np.array(display.panel(image, side)), list[Any]()
    for entry in sorted(shown, key=lambda entry: -entry["bbox"][2] * entry["bbox"][3]):
        mask = np.asarray(display.panel(decode_rle(entry["segmentation"]) * np.uint8(255), side))
        inside = mask > min(127, mask.max() // 2)  # An object smaller than a pixel still shows.
        pixels[inside] = 0.45 * pixels[inside] + 0.55 * colours[entry["category_id"]]
        outlines += cv2.findContours(inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[
            0
        ]
    width, scale = max(1, side // 700), side / max(image.shape[:2])
    panel = Image.fromarray(cv2.drawContours(pixels, outlines, -1, (255, 255, 255), width))
    draw = ImageDraw.Draw(panel)
    for entry in shown if len(shown) <= _MOST_LABELLED else ():
        x, y, across, down = np.maximum(np.multiply(entry["bbox"], scale), 0)
        name = categories[entry["category_id"]] + (" (crowd)" if entry.get("iscrowd") else "")
        label = f"{name} {entry['score']:.2f}" if "score" in entry else name
        colour = tuple(colours[entry["category_id"]])
        draw.rectangle((x, y, x + across, y + down), outline=colour, width=width)
        draw.text(
            (x + 2, y),
            label,
            fill="white",
            stroke_width=1,
            stroke_fill="black",
            font_size=max(10, side // 60),
        )
    return panel


def class_counts(data: InstanceSplit, names: Sequence[str]) -> display.ClassCounts:
    """The annotations of each class, crowds and held-out images included."""
    return display.ClassCounts("objects", data.counts)


def draw_examples(
    examples: Sequence[Mapping[str, Any]], names: Sequence[str]
) -> tuple[list[Image.Image], display.Legend]:
    """Rows of training batches under their objects."""
    present = [{"category_id": n} for e in examples for n in e["classes"][e["valid"]].tolist()]
    return [_draw_example(e, names) for e in examples], legend(present, dict(enumerate(names)))


def _draw_example(example: Mapping[str, np.ndarray], names: Sequence[str]) -> Image.Image:
    image, entries = np.asarray(display.panel(example["image"], _PANEL)), []
    scale, canvas = _PANEL / max(example["image"].shape), np.array([0, 0, _PANEL, _PANEL])
    for index in np.flatnonzero(example["valid"]):
        box, frame = example["boxes"][index] * scale, example["frames"][index] * scale
        stored = np.unpackbits(example["masks"][index], axis=-1)
        mask = np.asarray(ops.reframe_masks(stored, frame, canvas, size=_PANEL))
        rle = encode_window(mask[: image.shape[0], : image.shape[1]], (0, 0), image.shape[:2])
        entries.append(
            {
                "category_id": example["classes"][index],
                "bbox": [*box[:2], *(box[2:] - box[:2])],
                "segmentation": rle,
            }
        )
    return overlay(image, entries, dict(enumerate(names)))


@dataclasses.dataclass
class CocoWriter(Writer):
    """All objects as one COCO annotation file, whose annotations also have scores."""

    categories: Mapping[Id, str]

    def render(self, name: str, item: Item, images: Sequence[np.ndarray], result: Any) -> Rendered:
        """An image's entry with its "results", and those over the image."""
        height, width = result.image_size
        results = as_results(result, 0, list(self.categories))
        side = min(max(height, width), display.OVERLAY_SIDE)
        entry = {
            "file_name": str(item.files[0]),
            "height": height,
            "width": width,
            "overflow": result.overflow,
            "results": results,
        }
        drawn = overlay(images[0], results, self.categories, side)
        return entry, display.sheet([""], [[drawn]], legend(results, self.categories)), {}

    def summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """Numbers the images and their results."""
        annotations: Entries = []
        for number, entry in enumerate(entries, start=1):
            entry["id"] = number
            for result in entry.pop("results"):
                known = {"id": len(annotations) + 1, "image_id": number, "iscrowd": 0}
                annotations.append(result | known | {"area": rle_area(result["segmentation"])})
        if full := sum(entry["overflow"] for entry in entries):
            _log.warning("%d images have more objects than eval.max_detections lets through", full)
        categories = [{"id": key, "name": name} for key, name in self.categories.items()]
        return {"categories": categories, "images": entries, "annotations": annotations}
