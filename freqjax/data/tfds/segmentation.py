"""A TFDS data set as the records that both segmentation tasks take."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.data.formats.records import (
    MAX_INSTANCES,
    Annotation,
    Contents,
    Embedded,
    Record,
    Source,
    distinct_names,
    naming,
)
from freqjax.data.instance.masks import Runs
from freqjax.data.layout import Layout
from freqjax.data.tfds import catalogue, finding
from freqjax.data.tfds.catalogue import Labels
from freqjax.data.tfds.dataset import Dataset, Split
from freqjax.data.tfds.features import Example, mask_values
from freqjax.data.tfds.unlabelled import refuse_unlabelled
from freqjax.errors import InputError, check_choice

DEFAULT_KEYS = ("image", "mask")

_CROWD = "objects/is_crowd"
_OBJECT_KEYS = (
    ("objects/mask", "objects/label"),
    ("objects/segmentation", "objects/label"),
    ("masks", "classes"),
)


def find_layout(
    root: Path,
    task: str,
    *,
    cache_dir: str,
    keys: tuple[str, str] = DEFAULT_KEYS,
    class_names: Sequence[str] = (),
) -> Layout[Source]:
    """`keys` name the features of image and mask. `class_names` name the classes of objects."""

    def scan(split: Split) -> Contents:
        return _scan(split, _labels(split.dataset, task, keys, class_names), keys)

    splits = finding.find_splits(root, cache_dir, task)
    return splits.map(lambda split: Source(str(split), functools.partial(scan, split)))


def _scan(split: Split, labels: Labels, keys: tuple[str, str]) -> Contents:
    def read(get: Callable[[Example], Any], index: int, *_size: object) -> Any:
        example = split[index]
        with naming(f"{split.name} example {index}"):
            return get(example)

    def later(get: Callable[[Example], Any], index: int) -> Callable[..., Any]:
        return functools.partial(read, get, index)

    def image(example: Example) -> bytes:
        return example.image(labels.image_key)

    def objects(example: Example) -> list[Annotation]:
        assert labels.objects
        return list(itertools.islice(labels.objects(example), MAX_INSTANCES + 1))

    def image_id(example: Example) -> int:
        return int(example[labels.id_key])

    records = [
        Record(
            Embedded(f"{split.name} image {n}", later(image, n)),
            Embedded(f"{split.name} mask {n}", later(labels.mask, n)) if labels.mask else None,
            later(objects, n) if labels.objects else None,
            id=later(image_id, n) if labels.id_key else None,
        )
        for n in range(len(split))
    ]
    return Contents(
        records,
        split.local_files,
        (split.identity, keys),
        categories=labels.categories,
        class_names=labels.class_names,
        values=labels.values,
    )


def _labels(dataset: Dataset, task: str, keys: tuple[str, str], names: Sequence[str]) -> Labels:
    """A feature that `data.mask_key` names is read as it is stored, even in a known data set."""
    image_key, mask_key = keys
    shape = dataset.features[mask_key].shape if dataset.has(mask_key) else ()
    is_named = mask_key != DEFAULT_KEYS[1]
    known = None if shape or is_named else catalogue.known_labels(dataset)
    skips_objects = is_named or (task == "semantic" and len(shape) > 1)
    labels = known or (Labels() if skips_objects else _own_objects(dataset, names))
    # A user's data set may have the name of one in the catalogue, where RGB is never a class mask.
    if known or not (labels.objects or (len(shape) > 1 and shape[2:] != (3,))):
        refuse_unlabelled(dataset.title, task)
    if known:
        check_choice("data.image_key", image_key, dict.fromkeys((DEFAULT_KEYS[0], known.image_key)))
        catalogue.warn_once(dataset.name, task)
        return known
    pictures = dataset.pictures()
    has_labels = labels.objects or mask_key in pictures
    if task == "instance" and not (image_key in pictures and has_labels):
        raise dataset.lacks(
            "the feature image, and its objects: as objects/mask and objects/label, as masks and "
            "classes, or numbered in one mask"
        )
    check_choice("data.image_key", image_key, pictures)
    labels = dataclasses.replace(labels, image_key=image_key)
    if labels.objects and mask_key not in pictures:
        return labels
    check_choice("data.mask_key", mask_key, pictures)
    return dataclasses.replace(
        labels,
        mask=lambda example: example.mask(mask_key),
        class_names=dataset.features[mask_key].class_names,
    )


def _own_objects(dataset: Dataset, given_names: Sequence[str]) -> Labels:
    """Empty labels if no features hold a mask [H, W] and a class for each object."""
    for mask_key, class_key in _OBJECT_KEYS:
        if not dataset.has(mask_key, class_key):
            continue
        masks, classes = dataset.features[mask_key], dataset.features[class_key]
        if len(masks.shape) < 3 or len(classes.shape) != 1 or not classes.is_whole:
            continue
        if not (names := classes.class_names or given_names):
            raise InputError(f"{class_key} in {dataset.folder} has no names. Set data.class_names.")
        read = functools.partial(_stored_objects, mask_key, class_key, dataset.has(_CROWD))
        return Labels(objects=read, categories=distinct_names(dict(enumerate(names))))
    return Labels()


def _stored_objects(
    mask_key: str, class_key: str, has_crowds: bool, example: Example
) -> Iterator[Annotation]:
    masks, classes = example[mask_key], example[class_key]
    if len(masks) != len(classes):
        raise InputError(f"has {len(masks)} masks but {len(classes)} classes; give one for each")
    crowds = example[_CROWD] if has_crowds else [False] * len(masks)
    for number, (mask, label, is_crowd) in enumerate(zip(masks, classes, crowds, strict=False)):
        values = mask_values(mask)
        inside = values != 0
        if inside.any() and np.min(values[inside]) != values.max():
            raise InputError(f"has several values in one of its {mask_key}; store it as 0 and 1")
        rle = Runs.of_array(inside).rle()
        yield {
            "id": number,
            "category_id": int(label),
            "segmentation": rle,
            "iscrowd": int(is_crowd),
        }
