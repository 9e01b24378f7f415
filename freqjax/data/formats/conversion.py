"""Gives each task the labels that it needs, from those that the records have."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping

import numpy as np
import scipy.ndimage

from freqjax.data.formats import mask_files
from freqjax.data.formats.classes import is_background, means_no_object
from freqjax.data.formats.records import Annotation, Contents, File, Id, Region, Source
from freqjax.data.geometry import Size
from freqjax.data.instance.masks import Polygons, Runs
from freqjax.data.labels import NO_DATA, class_values, count_values
from freqjax.data.numbering import check_sharp
from freqjax.errors import InputError

_log = logging.getLogger(__name__)


def for_semantic(source: Source, mask_values: str) -> Contents:
    """Records with masks of classes; or else with only objects, for `paint`."""
    contents = source.scan()
    meaning = contents.mask_values if mask_values == "auto" else mask_values
    if contents.has_masks and meaning != "objects":
        return contents
    if contents.mask_values == "objects" and mask_values == "auto":
        _log.warning("The masks of %s are read as objects of one class", source)
    if contents.has_masks and not contents.categories:
        contents = _numbered(contents)
    names = ("background", *(x for x in contents.categories.values() if not is_background(x)))
    records = [dataclasses.replace(record, mask=None) for record in contents.records]
    return dataclasses.replace(
        contents, records=records, class_names=names, colours=(), values={len(names): -1}
    )


def for_instance(source: Source, mask_values: str) -> Contents:
    """Records with only objects."""
    contents = source.scan()
    if contents.has_masks and not contents.categories:
        classes = {n: x for n, x in enumerate(contents.class_names) if not means_no_object(x)}
        if mask_values == "classes":
            contents = _regions(contents, classes)
        elif mask_values == "auto" and (contents.mask_values == "classes" or len(classes) > 1):
            raise InputError(
                f"The masks of {source} hold classes, which do not tell objects apart. Set "
                "data.mask_values=classes to take each connected region as an object, or "
                "data.mask_values=objects if the masks do number the objects."
            )
        else:
            _log.info("Each value in a mask of %s is read as one object (data.mask_values)", source)
            contents = _numbered(contents)
    records = [dataclasses.replace(record, mask=None) for record in contents.records]
    return dataclasses.replace(contents, records=records)


def paint(
    objects: list[tuple[Annotation, Polygons | Runs]], size: Size, values: Mapping[object, int]
) -> np.ndarray:
    """uint16 [H, W]: the value of each object's category, on a background of 0.

    Where objects overlap, the smaller one is on top. Of two equal ones, the higher value is.
    """
    layers = [
        (Runs.parse(mask.rle(), size).counts, values[entry["category_id"]])
        for entry, mask in objects
    ]
    by_column = np.zeros(size[0] * size[1], np.uint16)
    for counts, value in sorted(layers, key=lambda layer: (-layer[0][1::2].sum(), layer[1])):
        runs = counts[1 : len(counts) // 2 * 2]  # From the object's first pixel to its last.
        is_inside = np.repeat(np.arange(len(runs)) % 2 == 0, runs)
        by_column[counts[0] : counts[0] + len(is_inside)][is_inside] = value
    return by_column.reshape(size[::-1]).T


def painted_values(contents: Contents) -> dict[object, int]:
    """The value that each category is painted with, for a result of `for_semantic`."""
    positions = {name: n for n, name in enumerate(contents.class_names)}
    values: dict[object, int] = {Region.BACKGROUND: 0, Region.IGNORED: len(contents.class_names)}
    return values | {key: positions.get(name, 0) for key, name in contents.categories.items()}


def _from_masks(
    contents: Contents,
    read: Callable[[File, Size], list[Annotation]],
    categories: dict[Id, str],
    settings: object,
) -> Contents:
    records = [
        dataclasses.replace(x, objects=functools.partial(read, x.mask), object_files=[x.mask])
        for x in contents.records
        if x.mask
    ]
    settings = contents.settings, settings
    return dataclasses.replace(contents, records=records, categories=categories, settings=settings)


def _numbered(contents: Contents) -> Contents:
    categories = mask_files.one_category(contents.class_names)
    return _from_masks(contents, mask_files.read_numbered, categories, "numbered")


def _regions(contents: Contents, classes: dict[int, str]) -> Contents:
    """Each connected region of a class is an object. With no class list, all have one class."""

    def read(file: File, size: Size) -> list[Annotation]:
        objects: list[Annotation] = []
        with mask_files.opened(file, size) as mask:
            labels, by_colour = class_values(mask, contents.colours, contents.default_colours)
            values = np.flatnonzero(count_values(labels)).tolist()
            if not by_colour:
                check_sharp(labels, mask.palette)
            is_white = set(values) <= {0, 255} and len(classes) < 2
            for value in values:
                label = contents.values.get(value, value)
                if value == 255 and is_white:
                    label = next(iter(classes), 1)
                elif value in (255, NO_DATA) and label not in classes:
                    continue
                elif not classes:
                    label = min(label, 1)
                is_listed = label < max(len(contents.class_names), 1)
                if label not in categories and is_listed:  # The background, or void.
                    continue
                regions = scipy.ndimage.label(labels == value, mask_files.EIGHT_NEIGHBOURS)[0]
                objects += [x | {"category_id": label} for *_, x in mask_files.objects_in(regions)]
        return objects

    categories = dict[Id, str](classes.items()) or mask_files.one_category(())
    return _from_masks(contents, read, categories, "regions")
