"""VOC's objects: each is a number in SegmentationObject, with its class in SegmentationClass."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from freqjax.data import palettes, published
from freqjax.data.formats import mask_files
from freqjax.data.formats.classes import is_background
from freqjax.data.formats.records import Annotation, Contents, File, Id, Record
from freqjax.data.geometry import Size
from freqjax.data.labels import class_values, count_values, labels_of
from freqjax.data.numbering import BORDER, check_sharp, numbers_of
from freqjax.data.raster import Raster
from freqjax.errors import InputError


def add_objects(contents: Contents, files: Sequence[Path]) -> Contents:
    """Gives each record the objects in its one of `files`. The classes default to VOC's own."""
    names = contents.class_names or ("background", *published.VOC_CLASSES)
    background = next((n for n, name in enumerate(names) if is_background(name)), 0)
    categories = {n: name for n, name in enumerate(names) if n != background}
    reader = _Reader(contents)
    records = [
        Record(
            record.image,
            record.mask,
            functools.partial(reader.objects, file, record.mask),
            [file, record.mask] if record.mask else [file],
        )
        for record, file in zip(contents.records, files, strict=True)
    ]
    return dataclasses.replace(
        contents,
        records=records,
        categories=dict[Id, str](categories.items())
        if contents.has_masks
        else mask_files.one_category(contents.class_names),
    )


class _Reader:
    def __init__(self, contents: Contents) -> None:
        self._colours, self._default_colours = contents.colours, contents.default_colours
        self._void = [value for value, label in contents.values.items() if label < 0]
        self._lock, self._entries_in = threading.Lock(), functools.cache(_palette_entries)

    def objects(self, file: Path, class_file: File | None, size: Size) -> list[Annotation]:
        """An object's class is the commonest one under it."""
        classes = self._classes(class_file, size) if class_file else np.ones(size, np.uint8)
        with mask_files.opened(file, size) as mask:
            numbers = numbers_of(mask)
            is_border = numbers == BORDER
            if (is_border | (numbers == 0)).all() and (classes[is_border] % BORDER).any():
                raise InputError(
                    "is black and white, but 255 is a border; number the objects from 1"
                )
            return [
                entry
                | {"category_id": int(np.bincount(classes[window][numbers[window] == n]).argmax())}
                for n, window, entry in mask_files.objects_in(numbers)
                if n != BORDER
            ]

    def _classes(self, file: File, size: Size) -> np.ndarray:
        """By colour, or else by indices on which the palettes of the whole folder must agree."""
        with mask_files.opened(file, size) as mask:
            labels, by_colour = class_values(mask, self._colours, self._default_colours)
            if by_colour:
                return np.where(np.isin(labels, self._void), BORDER, labels)
            check_sharp(labels, mask.palette)
        if mask.palette is not None and isinstance(file, Path):
            with self._lock:
                known = self._entries_in(file.parent)
            if clash := palettes.disagreement(_entries(file, mask), known):
                raise InputError(clash)
        return labels


def _entries(path: Path, mask: Raster) -> dict[palettes.Entry, str]:
    values = np.flatnonzero(count_values(labels_of(mask))).tolist()
    return dict.fromkeys(palettes.entries_of(values, mask.palette), str(path))


def _palette_entries(folder: Path) -> dict[palettes.Entry, str]:
    known: dict[palettes.Entry, str] = {}
    for path in sorted(folder.glob("[!.]*.png")):
        # A damaged mask is reported by the split that lists it.
        with contextlib.suppress(InputError, OSError), mask_files.opened(path) as mask:
            known = _entries(path, mask) | known
    return known
