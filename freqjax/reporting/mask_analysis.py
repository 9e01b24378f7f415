"""How well grids and DCT vectors of several sizes hold a data set's masks."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tqdm
from PIL import Image

from freqjax.data.images import load_bands
from freqjax.data.instance import layout
from freqjax.data.instance.crowds import is_true_crowd
from freqjax.data.instance.listing import Listing
from freqjax.data.instance.masks import Polygons, Runs, parse_mask
from freqjax.data.instance.split import read_source
from freqjax.data.splits import data_root
from freqjax.errors import InputError
from freqjax.ops.dct import truncated_basis
from freqjax.ops.paste import THRESHOLD
from freqjax.reporting import display

_GRIDS, _LENGTHS = (28, 64, 128), (50, 100, 300, 500, 700)
_PANEL, _PICTURED = 128, 8
# For a pixel that is in neither mask, the true one alone, the drawn one alone, and both.
_COLOURS = np.array([(240, 240, 240), (220, 50, 50), (50, 110, 230), (70, 70, 70)], np.uint8)


def analyse_masks(
    path: str, split: str, limit: int, *, side: int, length: int, crowds: str
) -> display.Analysis:
    """Over at most `limit` evenly spaced objects, crowds apart. It reads only their annotations.

    `side` and `length` are those of the model's DCT vectors, and `crowds` is `data.crowds`.
    """
    root = data_root(path)
    found = layout.find_layout(root)
    if not (source := found.find_training(split)):
        raise found.missing(split)
    lengths = sorted(n for n in {*_LENGTHS, length} if n <= side**2)
    objects = list(_objects(root, source, read_source(root, source), limit, crowds))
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


def _objects(
    root: Path, source: Path, listing: Listing, limit: int, crowds: str
) -> Iterator[Polygons | Runs]:
    entries = [
        (image, entry)
        for image in listing.images
        for entry in listing.annotations[image["id"]]
        if entry.get("iscrowd") not in (1, "1") or not is_true_crowd(entry, crowds)
    ]
    for index in display.spaced_indices(len(entries), limit):
        image, entry = entries[index]
        size = image.get("height", 0), image.get("width", 0)
        if not all(isinstance(side, int) and side > 0 for side in size):
            size = load_bands(layout.find_images(root, source, [image["file_name"]])[0]).shape[:2]
        try:
            mask = parse_mask(entry.get("segmentation"), size)
        except InputError as error:
            raise InputError(f"{source}: annotation {entry['id']} {error}") from error
        if np.diff(mask.bounds().reshape(2, 2), axis=0).min() > 0:
            yield mask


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
