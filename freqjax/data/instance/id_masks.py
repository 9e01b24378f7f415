"""PASCAL VOC's and Cityscapes' masks of instance numbers, as COCO listings."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage

from freqjax.data import palettes, published
from freqjax.data.decoding import decode_samples, room_to_decode
from freqjax.data.instance.listing import Id, Listing
from freqjax.data.instance.masks import encode_window
from freqjax.data.labels import count_values, labels_by_colour, labels_of
from freqjax.data.raster import Raster
from freqjax.data.semantic.classes import read_classes, table_files
from freqjax.data.softness import SOFT, examine_greys
from freqjax.errors import InputError

Entry = dict[str, Any]

_VOC_BORDER, _VOC_BORDER_COLOUR = 255, (224, 224, 192)
_FIRST_THING, _PER_CLASS = 24, 1000  # Cityscapes numbers an instance as 1000 * class + n.


class _OnDemand(Mapping[Id, list[Entry]]):
    """Each image's annotations, read from its masks only when the copy is built."""

    def __init__(self, read: Callable[..., list[Entry]], masks: Sequence[Sequence[Path]]) -> None:
        self._read, self._masks = read, dict[Id, Sequence[Path]](enumerate(masks, start=1))

    def __getitem__(self, key: Id) -> list[Entry]:
        return self._read(*self._masks[key])

    def __iter__(self) -> Iterator[Id]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Raster]:
    """A mask's samples. Any error within names the file."""
    try:
        data = path.read_bytes()
        with room_to_decode(data):
            yield decode_samples(data)
    except InputError as error:
        raise InputError(f"{path} {error}") from error
    except OSError as error:
        raise InputError(f"{path} is missing or damaged ({error}); restore it") from error


def _sharp_labels(mask: Raster) -> np.ndarray:
    labels = labels_of(mask)
    greys = examine_greys(labels, mask.palette)
    if greys.soft and not greys.classes:
        raise InputError(SOFT)
    return labels


def _load_numbers(path: Path) -> np.ndarray:
    with _opened(path) as mask:
        return _sharp_labels(mask)


def _entries(path: Path, labels: np.ndarray, mask: Raster) -> dict[palettes.Entry, str]:
    values = np.flatnonzero(count_values(labels)).tolist()
    return dict.fromkeys(palettes.entries_of(values, mask.palette), str(path))


class _ClassMasks:
    """Reads VOC's class masks: by the `colours` of a table, or else by indices that must agree."""

    def __init__(self, colours: Sequence[tuple[int, ...]]) -> None:
        self._colours, self._lock = colours, threading.Lock()
        self._entries_in = functools.cache(self._survey)

    def load(self, path: Path) -> np.ndarray:
        with _opened(path) as mask:
            if self._colours and (mask.palette is not None or mask.values.shape[2] > 2):
                border = [_VOC_BORDER_COLOUR] * (_VOC_BORDER_COLOUR not in self._colours)
                labels = labels_by_colour(mask, [*self._colours, *border])
                return np.where(labels == len(self._colours), _VOC_BORDER, labels)
            labels = _sharp_labels(mask)
        if mask.palette is not None and not self._colours:
            with self._lock:
                known = self._entries_in(path.parent)
            if clash := palettes.disagreement(_entries(path, labels, mask), known):
                raise InputError(clash)
        return labels

    @staticmethod
    def _survey(folder: Path) -> dict[palettes.Entry, str]:
        """The folder holds the masks of every split."""
        known: dict[palettes.Entry, str] = {}
        for path in sorted(folder.glob("[!.]*.png")):
            # A damaged mask is reported by the split that lists it.
            with contextlib.suppress(InputError), _opened(path) as mask:
                known = _entries(path, labels_of(mask), mask) | known
        return known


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
    tables: Sequence[Path] = (),
) -> Listing:
    entries = [
        {"id": n, "file_name": str(path.relative_to(root))}
        for n, path in enumerate(images, start=1)
    ]
    files = [*tables, *(path for own in masks for path in own)]
    return Listing(categories, entries, _OnDemand(read, masks), files)


def read_cityscapes(root: Path, folder: Path) -> Listing:
    """The eight classes with instances, under their raw ids. Unnumbered groups are crowds."""
    things = dict[Id, str](published.CITYSCAPES_THINGS.items())

    def read(path: Path) -> list[Entry]:
        numbers = _load_numbers(path)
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
    listed = read_classes(listing.parents[2])
    names = listed.get("class_names", ("", *published.VOC_CLASSES))
    class_masks = _ClassMasks(listed.get("colours", ()))
    categories = dict[Id, str](enumerate(names[1:], start=1))

    def read(number_file: Path, class_file: Path) -> list[Entry]:
        numbers, classes = _load_numbers(number_file), class_masks.load(class_file)
        if numbers.shape != classes.shape:
            raise InputError(f"{number_file} and {class_file} differ in size; mend one")
        is_border = numbers == _VOC_BORDER
        if (is_border | (numbers == 0)).all() and (classes[is_border] % _VOC_BORDER).any():
            raise InputError(
                f"{number_file} is black and white, but 255 is a border; number the objects from 1"
            )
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
    images = [image for image, _ in objects]
    return _listing(root, images, masks, read, categories, table_files(listing.parents[2]))
