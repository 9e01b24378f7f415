"""A TFDS data set as images with class masks."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.data.images import encode_mask
from freqjax.data.labels import MAX_LABEL
from freqjax.data.semantic.source import Contents, ImageAndMask, Source
from freqjax.data.semantic.split import SemanticSplit
from freqjax.data.sources import Reader
from freqjax.data.tfds import catalogue, reader
from freqjax.data.tfds.dataset import Dataset, Split
from freqjax.data.tfds.features import Example
from freqjax.errors import InputError, check_choice

_DEFAULT_KEYS = ("image", "mask")


def with_tfds(files: Reader[SemanticSplit], options: Any) -> Reader[SemanticSplit]:
    """`files`, which then reads TFDS data too. `options` are the task's `DataOptions`."""
    keys = options.image_key, options.mask_key

    def read(root: Path, split: Split, **settings: Any) -> SemanticSplit:
        source = Source(str(split), functools.partial(_scan, split, keys))
        return files.read_files(root, source, **settings)

    return reader.extend(files, read, cache_dir=options.cache_dir, task="semantic")


def _scan(split: Split, keys: tuple[str, str]) -> Contents:
    masks = _class_masks(split.dataset, keys)

    def read(index: int) -> tuple[bytes, bytes]:
        example = split[index]
        return example.image(masks.image_key), masks.read(example)

    pairs = [
        ImageAndMask(
            f"{split.name} image {n}", f"{split.name} mask {n}", functools.partial(read, n)
        )
        for n in range(len(split))
    ]
    return Contents(
        pairs,
        split.local_files,
        (split.dataset.name, split.identity, keys),
        class_names=masks.class_names,
        values=masks.values,
    )


def _class_masks(dataset: Dataset, keys: tuple[str, str]) -> catalogue.ClassMasks:
    """A feature that `data.mask_key` names is read as it is stored, even in a known data set."""
    image_key, mask_key = keys
    is_default = mask_key == _DEFAULT_KEYS[1] and not dataset.has(mask_key)
    if is_default and (known := catalogue.class_masks(dataset)):
        if image_key != _DEFAULT_KEYS[0]:
            check_choice("data.image_key", image_key, [known.image_key])
        return known
    shapes = {key: feature.shape for key, feature in dataset.features.items()}
    # In the catalogue, a feature of three channels holds no classes.
    if len(shape := shapes.get(mask_key, ())) < 2 or shape[2:] == (3,):
        catalogue.refuse_unlabelled(dataset.title, "semantic")
    for option, key in zip(("data.image_key", "data.mask_key"), keys, strict=True):
        check_choice(option, key, dataset.pictures())
    read = functools.partial(_stored_mask, mask_key)
    return catalogue.ClassMasks(image_key, read, dataset.features[mask_key].class_names)


def _stored_mask(key: str, example: Example) -> bytes:
    if isinstance(mask := example[key], bytes):
        return mask
    labels = np.atleast_3d(mask)
    is_whole = labels.shape[2:] == (1,) and labels.size and labels.dtype.kind in "biu"
    if not is_whole or labels.min() < 0 or labels.max() > MAX_LABEL:
        raise InputError(f"must be [H, W] whole numbers from 0 to {MAX_LABEL}; check data.mask_key")
    return encode_mask(labels[..., 0])
