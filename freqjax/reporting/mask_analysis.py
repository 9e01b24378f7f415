"""How well grids and DCT vectors of several sizes hold a data set's masks."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import tqdm
from PIL import Image

from freqjax.data.formats import checking, conversion
from freqjax.data.formats.records import Contents, Region
from freqjax.data.instance.crowds import is_true_crowd
from freqjax.data.instance.layout import find_layout
from freqjax.data.instance.masks import Polygons, Runs
from freqjax.data.splits import data_root
from freqjax.errors import InputError, refuse
from freqjax.ops.dct import truncated_basis
from freqjax.ops.paste import THRESHOLD
from freqjax.reporting import display

_GRIDS, _LENGTHS = (28, 64, 128), (50, 100, 300, 500, 700)
_PANEL, _PICTURED = 128, 8
# For a pixel that is in neither mask, the true one alone, the drawn one alone, and both.
_COLOURS = np.array([(240, 240, 240), (220, 50, 50), (50, 110, 230), (70, 70, 70)], np.uint8)


def analyse_masks(
    path: str, split: str, limit: int, *, side: int, length: int, options: Any
) -> display.Analysis:
    """Over at most `limit` evenly spaced objects, crowds apart.

    `side` and `length` are those of the model's DCT vectors, and `options` the `data.*` keys.
    """
    found = find_layout(
        data_root(path),
        cache_dir=options.cache_dir,
        class_names=options.class_names,
        globs=(options.image_glob, options.mask_glob),
    )
    if not (source := found.find_training(split)):
        raise found.missing(split)
    lengths = sorted(n for n in {*_LENGTHS, length} if n <= side**2)
    contents = conversion.for_instance(source, options.mask_values)
    objects = list(_objects(contents, limit, options))
    objects = [objects[n] for n in display.spaced_indices(len(objects), limit)]
    if not objects:
        raise InputError(f"{source} has no object with a mask; check --data and --split.")
    scores = np.mean(
        [
            [_ious(truth, drawn) for drawn in forms]
            for truth, *forms in (
                _reconstruct(mask, side, lengths)
                for mask in tqdm.tqdm(objects, leave=False, disable=None)
            )
        ],
        axis=0,
    ).tolist()
    forms = [("grid", size, size**2) for size in _GRIDS] + [("dct", side, n) for n in lengths]
    entries = [
        {"form": form, "size": size, "numbers": count, "iou": iou, "foreground_iou": foreground}
        for (form, size, count), (iou, foreground) in zip(forms, scores, strict=True)
    ]
    names = [f"grid {k}x{k}" if form == "grid" else f"DCT, N={n}" for form, k, n in forms]
    rows = [(name, *pair) for name, pair in zip(names, scores, strict=True)]
    return display.Analysis(
        {"annotations": str(source), "num_objects": len(objects), "forms": entries},
        display.format_table((f"{len(objects)} objects", "IoU", "foreground"), rows),
        _picture(objects, names, side, lengths),
    )


def _objects(contents: Contents, limit: int, options: Any) -> Iterator[Polygons | Runs]:
    """Those of at most `limit` images. An image is opened only if its size is not stated."""
    bad = []
    for index in display.spaced_indices(len(contents.records), limit):
        record = contents.records[index]
        try:
            size = record.size if all(record.size) else checking.read_image(record)[1][:2]
            objects = checking.read_objects(record, size, contents)
        except (InputError, OSError) as error:
            bad.append(str(error))
            continue
        for entry, mask in objects:
            is_crowd = entry.get("iscrowd") in (1, "1") and is_true_crowd(entry, options.crowds)
            is_object = not is_crowd and not isinstance(entry["category_id"], Region)
            if is_object and np.diff(mask.bounds().reshape(2, 2), axis=0).min() > 0:
                yield mask
    problems = checking.skip("the data", [*contents.problems, *bad], options.max_bad_files)
    refuse("The data cannot be used as it is:", problems)


def _reconstruct(mask: Polygons | Runs, side: int, lengths: list[int]) -> list[np.ndarray]:
    """Booleans at the size of its box: the mask itself, then from each grid and each vector."""
    box = mask.bounds()
    width, height = np.maximum(np.round(box[2:] - box[:2]), 1).astype(int).tolist()
    forms, square = [mask.crop(box, size) for size in _GRIDS], mask.crop(box, side)
    for length in lengths:
        basis, ranks = truncated_basis(side, length)
        forms.append(basis.T @ np.where(ranks < length, basis @ square @ basis.T, 0) @ basis)
    drawn = [cv2.resize(form.astype(np.float32), (width, height)) >= THRESHOLD for form in forms]
    return [mask.crop(box, (height, width)), *drawn]


def _ious(truth: np.ndarray, drawn: np.ndarray) -> tuple[float, float]:
    """The authors' measure, a mean over foreground and background; and the foreground's own."""
    sides = [(truth, drawn), (~truth, ~drawn)]
    ious = [(a & b).sum() / (a | b).sum() if (a | b).any() else 1.0 for a, b in sides]
    present = [iou for iou, (side, _) in zip(ious, sides, strict=True) if side.any()]
    return float(np.mean(present)), ious[0]


def _picture(
    objects: list[Polygons | Runs], names: list[str], side: int, lengths: list[int]
) -> Image.Image:
    columns = []
    for index in display.spaced_indices(len(objects), _PICTURED):
        truth, *forms = _reconstruct(objects[index], side, lengths)
        columns.append([display.panel(_COLOURS[truth + 2 * drawn], _PANEL) for drawn in forms])
    return display.sheet(
        names, columns, list(zip(("lost", "added", "kept"), _COLOURS[1:], strict=True))
    )
