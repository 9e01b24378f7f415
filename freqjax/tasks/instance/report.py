"""Scores and predictions, as COCO's results and for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from freqjax import ops
from freqjax.data.instance.listing import Id
from freqjax.data.instance.masks import decode_rle, encode_window
from freqjax.metrics import average_precision
from freqjax.tasks import display
from freqjax.tasks.instance.instances import Instances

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
    return scores | {"classes": classes}


def table(scores: Mapping[str, Any]) -> str:
    """AP of each class that occurs, then COCO's means."""
    rows = [(row["name"], row["mask_ap"], row["box_ap"]) for row in scores["classes"]]
    means = [
        (title, scores[f"mask_{key}"], scores[f"box_{key}"]) for key, title in _SUMMARY.items()
    ]
    occurring = [row for row in rows if row[1] is not None]
    return display.format_table(("class", "mask AP", "box AP"), occurring, means)


def picture(
    images: Sequence[np.ndarray],
    annotations: Sequence[Entries],
    results: Sequence[Entries],
    categories: Mapping[Id, str],
) -> Image.Image:
    """A column for each image: its annotations above its confident results."""
    columns = [
        [overlay(image, entries, categories) for entries in rows]
        for image, *rows in zip(images, annotations, results, strict=True)
    ]
    return display.sheet(("labels", f"predictions from {_SHOWN_FROM}"), columns)


def overlay(
    image: np.ndarray, entries: Entries, categories: Mapping[Id, str], side: int = _PANEL
) -> Image.Image:
    """An image under the masks, boxes and names of its annotations or confident results."""
    shown = [entry for entry in entries if entry.get("score", 1) >= _SHOWN_FROM]
    panel, scale = display.panel(image, side), side / max(image.shape[:2])
    colours = list(map(tuple, display.palette(len(shown))))
    for entry, colour in zip(shown, colours, strict=True):
        panel.paste(
            colour, mask=display.panel(decode_rle(entry["segmentation"]) * np.uint8(140), side)
        )
    draw = ImageDraw.Draw(panel)
    for entry, colour in zip(shown, colours, strict=True):
        x, y, width, height = np.maximum(np.multiply(entry["bbox"], scale), 0)
        name = categories[entry["category_id"]] + (" (crowd)" if entry.get("iscrowd") else "")
        label = f"{name} {entry['score']:.2f}" if "score" in entry else name
        draw.rectangle((x, y, x + width, y + height), outline=colour, width=max(1, side // 500))
        draw.text(
            (x + 2, y),
            label,
            fill="white",
            stroke_width=1,
            stroke_fill="black",
            font_size=max(10, side // 60),
        )
    return panel


def draw_example(example: Mapping[str, np.ndarray], names: Sequence[str]) -> Image.Image:
    """A row of a training batch under its objects."""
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
