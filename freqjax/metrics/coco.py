"""COCO's average precision, for boxes and for masks."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import hotcoco
import numpy as np

Entry = Mapping[str, Any]

_KINDS = {"box": ("bbox", "bbox"), "mask": ("segm", "segmentation")}
_AREAS = {"small": 1, "medium": 2, "large": 3}
STANDARD_DETECTIONS = 100


def average_precision(
    kind: str,
    sizes: Mapping[Hashable, tuple[int, int]],
    categories: Sequence[Hashable],
    annotations: Sequence[Entry],
    results: Sequence[Entry],
    max_detections: int = STANDARD_DETECTIONS,
) -> tuple[dict[str, float | None], list[float | None]]:
    """Scores `results` against `annotations`, both in COCO's form with any kind of id.

    Args:
        kind: "box" or "mask".
        sizes: The (height, width) of each image, by id.
        categories: The ids to score.
        annotations: The truth. Each has "area" and "iscrowd".
        results: The detections. Each has a "score".
        max_detections: How many of an image's results count, for each category.

    Returns:
        COCO's twelve statistics in its order, and each category's AP. Without truth, one is None.
    """
    iou_type, field = _KINDS[kind]
    # Ids become ranks from 1: COCO's evaluators take 0 for "unmatched", and break ties by image.
    images = {
        key: n for n, key in enumerate(sorted(sizes, key=lambda k: (isinstance(k, str), k)), 1)
    }
    classes = {key: n for n, key in enumerate(categories, 1)}

    def renumbered(entries: Sequence[Entry], *fields: str) -> list[dict[str, Any]]:
        return [
            {"id": n, "image_id": images[e["image_id"]], "category_id": classes[e["category_id"]]}
            | {name: e[name] for name in fields}
            for n, e in enumerate(entries, 1)
        ]

    truth = hotcoco.COCO(
        {
            "images": [
                {"id": images[key], "height": h, "width": w} for key, (h, w) in sizes.items()
            ],
            "categories": [{"id": n, "name": str(n)} for n in classes.values()],
            "annotations": renumbered(annotations, field, "area", "iscrowd"),
        }
    )
    evaluation = hotcoco.COCOeval(
        truth, truth.load_res(renumbered(results, field, "score")), iou_type
    )
    evaluation.params.max_dets = limits = [1, 10, max_detections]
    evaluation.evaluate()
    evaluation.accumulate()
    curves: Any = evaluation.eval
    # [IoU threshold, recall, class, area] and [IoU threshold, class, area, limit].
    precision, recall = curves["precision"][..., -1], curves["recall"]
    statistics = {
        "ap": precision[..., 0],
        "ap50": precision[0, ..., 0],
        "ap75": precision[5, ..., 0],
        **{f"ap_{name}": precision[..., area] for name, area in _AREAS.items()},
        **{f"ar{limit}": recall[..., 0, index] for index, limit in enumerate(limits[:2])},
        "ar": recall[..., 0, -1],
        **{f"ar_{name}": recall[..., area, -1] for name, area in _AREAS.items()},
    }
    by_class = [_mean(precision[:, :, index, 0]) for index in range(len(classes))]
    return {name: _mean(values) for name, values in statistics.items()}, by_class


def _mean(values: np.ndarray) -> float | None:
    known = values[values >= 0]
    return float(known.mean()) if known.size else None


def pair_objects(annotations: Sequence[Entry], results: Sequence[Entry]) -> list[tuple[Any, Any]]:
    """One image's (true, predicted) category ids, with None for a miss or for a false find.

    Results that score 0.5 or more take, best first, the free mask that they overlap most, by half
    or more, whatever its class. One that lies on a crowd counts for nothing.
    """
    found = sorted((entry for entry in results if entry["score"] >= 0.5), key=lambda e: -e["score"])
    crowds = np.array([entry["iscrowd"] for entry in annotations], bool)
    overlaps = np.zeros((len(found), len(annotations)))
    if overlaps.size:
        ours, theirs = ([e["segmentation"] for e in entries] for entries in (found, annotations))
        overlaps = np.array(hotcoco.mask.iou(ours, theirs, crowds.tolist()))
    free, pairs = ~crowds, []
    for entry, row in zip(found, overlaps, strict=True):
        if (row * free).max(initial=0) >= 0.5:
            free[best := (row * free).argmax()] = False
            pairs.append((annotations[best]["category_id"], entry["category_id"]))
        elif (row * crowds).max(initial=0) < 0.5:
            pairs.append((None, entry["category_id"]))
    return pairs + [
        (annotations[index]["category_id"], None) for index in np.flatnonzero(free).tolist()
    ]
