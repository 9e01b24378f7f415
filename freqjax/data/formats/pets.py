"""The Oxford-IIIT Pet data set, whose trimaps hold 1 for the pet, 2 around it and 3 between."""

import dataclasses
import functools
from pathlib import Path

from freqjax.data import published
from freqjax.data.formats import mask_files, pairing
from freqjax.data.formats.classes import read_classes
from freqjax.data.formats.records import Annotation, Contents, File, Record, Source
from freqjax.data.geometry import Size
from freqjax.data.labels import labels_of
from freqjax.data.layout import NAMING_SPLITS, Layout
from freqjax.data.text import read_lines

NAME = "Oxford-IIIT Pet"

_TRIMAPS = "annotations/trimaps"
_LISTS = {"train": "trainval.txt", "trainval": "trainval.txt", "test": "test.txt"}


def find(root: Path) -> Layout[Source] | None:
    """The splits are those of its two lists. With no lists, all images are one split."""
    if not (root / _TRIMAPS).is_dir() or not (root / "images").is_dir():
        return None
    lists = {name: root / "annotations" / file for name, file in _LISTS.items()}
    splits = [
        (name, Source(str(path), functools.partial(_scan_list, root, path)))
        for name, path in lists.items()
        if path.is_file()
    ]
    return Layout(
        root,
        splits,
        lambda _: f"its splits are annotations/trainval.txt and test.txt. {NAMING_SPLITS}",
        only=None if splits else Source(str(root), functools.partial(_scan_all, root)),
        format=NAME,
    )


def _scan_list(root: Path, path: Path) -> Contents:
    names = [line.split()[0] for line in read_lines(path) if not line.startswith("#")]
    records = [Record(root / f"images/{x}.jpg", root / f"{_TRIMAPS}/{x}.png") for x in names]
    return _as_trimaps(Contents(records))


def _scan_all(root: Path) -> Contents:
    problems: list[str] = []
    images, masks = (pairing.named_images(root / name, problems) for name in ("images", _TRIMAPS))
    contents = pairing.pair(images, masks, problems, f"to {root / _TRIMAPS}", **read_classes(root))
    for mask in [record.mask for record in contents.records[:1] if record.mask]:
        with mask_files.opened(mask) as samples:
            if not labels_of(samples).all():  # No trimap holds 0, so these are plain masks.
                return contents
    return _as_trimaps(contents)


def _as_trimaps(contents: Contents) -> Contents:
    records = [
        Record(x.image, x.mask, functools.partial(_read_pet, x.mask), [x.mask])
        for x in contents.records
        if x.mask
    ]
    return dataclasses.replace(
        contents,
        records=records,
        categories={1: published.PET_CLASSES[1]},
        class_names=published.PET_CLASSES,
        values=published.PET_VALUES,
    )


def _read_pet(trimap: File, size: Size) -> list[Annotation]:
    with mask_files.opened(trimap, size) as mask:
        return mask_files.one_object(labels_of(mask) == 1)
