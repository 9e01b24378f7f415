"""PASCAL VOC's and Cityscapes' masks of instance numbers, as COCO listings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage

from freqjax.data import published
from freqjax.data.images import check_header, decode_mask
from freqjax.data.instance.listing import Id, Listing
from freqjax.data.instance.masks import encode_window
from freqjax.data.semantic.classes import read_classes
from freqjax.errors import InputError

Entry = dict[str, Any]

_VOC_BORDER = 255
_FIRST_THING, _PER_CLASS = 24, 1000  # Cityscapes numbers an instance as 1000 * class + n.


class _OnDemand(Mapping[Id, list[Entry]]):
    """Each image's annotations, read from its masks only when the copy is built."""

    def __init__(self, read: Callable[..., list[Entry]], masks: Sequence[Sequence[Path]]) -> None:
        self._read, self._masks = read, dict[Id, Sequence[Path]](enumerate(masks, start=1))

    def __getitem__(self, key: Id) -> list[Entry]:
        return self._read(*map(_load, self._masks[key]))

    def __iter__(self) -> Iterator[Id]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)


def _load(path: Path) -> np.ndarray:
    try:
        data = path.read_bytes()
        check_header(data)
        return decode_mask(data)
    except InputError as error:
        raise InputError(f"{path} {error}") from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path} is missing or damaged ({error}); restore it") from error


def _objects(numbers: np.ndarray) -> Iterator[tuple[int, tuple[slice, ...], Entry]]:
    for number, window in enumerate(scipy.ndimage.find_objects(numbers), start=1):
        if window is not None:
            corner = window[0].start, window[1].start
            rle = encode_window(numbers[window] == number, corner, numbers.shape)
            yield number, window, {"id": number, "segmentation": rle}


def _listing(
    root: Path,
    images: Sequence[Path],
    masks: Sequence[Sequence[Path]],
    read: Callable[..., list[Entry]],
    categories: dict[Id, str],
) -> Listing:
    entries = [
        {"id": n, "file_name": str(path.relative_to(root))}
        for n, path in enumerate(images, start=1)
    ]
    return Listing(
        categories, entries, _OnDemand(read, masks), [path for own in masks for path in own]
    )


def read_cityscapes(root: Path, folder: Path) -> Listing:
    """The eight classes with instances, under their raw ids. Unnumbered groups are crowds."""
    things = dict[Id, str](published.CITYSCAPES_THINGS.items())

    def read(numbers: np.ndarray) -> list[Entry]:
        entries = (
            entry | {"category_id": n // _PER_CLASS or n, "iscrowd": n < _PER_CLASS}
            for n, _, entry in _objects(np.where(numbers < _FIRST_THING, 0, numbers))
        )
        return [entry for entry in entries if entry["category_id"] in things]

    files = published.cityscapes_files(folder, "instanceIds")
    return _listing(
        root, [image for image, _ in files], [[mask] for _, mask in files], read, things
    )


def read_voc(root: Path, listing: Path) -> Listing:
    """An object's class is the commonest one under it in SegmentationClass."""
    names = read_classes(listing.parents[2]).get("class_names", ("", *published.VOC_CLASSES))
    categories = dict[Id, str](enumerate(names[1:], start=1))

    def read(numbers: np.ndarray, classes: np.ndarray) -> list[Entry]:
        if numbers.shape != classes.shape:
            raise InputError("SegmentationObject and SegmentationClass differ in size; mend one")
        return [
            entry
            | {"category_id": int(np.bincount(classes[window][numbers[window] == n]).argmax())}
            for n, window, entry in _objects(numbers)
            if n != _VOC_BORDER
        ]

    objects, classes = (
        published.voc_files(listing, f"Segmentation{kind}") for kind in ("Object", "Class")
    )
    masks = [(numbers, labels) for (_, numbers), (_, labels) in zip(objects, classes, strict=True)]
    return _listing(root, [image for image, _ in objects], masks, read, categories)
