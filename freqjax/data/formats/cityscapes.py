"""Cityscapes: its 19 train ids from labelIds, and the objects of 8 classes from instanceIds."""

import functools
from pathlib import Path

import numpy as np

from freqjax.data import published, walk
from freqjax.data.formats import mask_files
from freqjax.data.formats.records import Annotation, Contents, Id, Record, Source
from freqjax.data.geometry import Size
from freqjax.data.layout import Layout
from freqjax.data.numbering import numbers_of

NAME = "Cityscapes"

_PER_CLASS = 1000  # An object has the number 1000 * class + n, and a crowd that of its class.


def find(root: Path) -> Layout[Source] | None:
    """Each split is a folder in gtFine."""
    if not (root / "gtFine").is_dir():
        return None
    return Layout(
        root,
        [
            (path.name, Source(str(path), functools.partial(_scan, path)))
            for path in walk.subfolders(root / "gtFine")
        ],
        lambda split: f"gtFine/{split} is missing; unpack gtFine_trainvaltest.zip.",
        format=NAME,
    )


def _scan(folder: Path) -> Contents:
    images = folder.parents[1] / "leftImg8bit" / folder.name
    kinds = (
        (images, "_leftImg8bit.png"),
        (folder, "_gtFine_labelIds.png"),
        (folder, "_gtFine_instanceIds.png"),
    )
    names = {
        str(path.relative_to(base)).removesuffix(ending)
        for base, ending in kinds
        for path in base.glob(f"*/[!.]*{ending}")
    }
    records = []
    for name in sorted(names):
        image, classes, numbers = (base / f"{name}{ending}" for base, ending in kinds)
        records.append(Record(image, classes, functools.partial(read_objects, numbers), [numbers]))
    return Contents(
        records,
        categories=dict[Id, str](published.CITYSCAPES_THINGS.items()),
        class_names=tuple(published.CITYSCAPES_CLASSES.values()),
        values=published.CITYSCAPES_VALUES,
    )


def read_objects(file: Path, size: Size) -> list[Annotation]:
    """The objects and crowds in a file of instanceIds, under the raw ids of their classes."""
    with mask_files.opened(file, size) as mask:
        numbers = numbers_of(mask)
        things = np.where(numbers < min(published.CITYSCAPES_THINGS), 0, numbers)
        entries = [
            entry | {"category_id": n // _PER_CLASS or n, "iscrowd": n < _PER_CLASS}
            for n, _, entry in mask_files.objects_in(things)
        ]
    return [entry for entry in entries if entry["category_id"] in published.CITYSCAPES_THINGS]
