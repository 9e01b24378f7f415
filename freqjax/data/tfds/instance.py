"""A TFDS data set as images with object masks."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.data import cache
from freqjax.data.instance.builder import CocoInstances
from freqjax.data.instance.listing import MAX_INSTANCES, Id, Listing
from freqjax.data.instance.masks import Runs
from freqjax.data.instance.split import InstanceSplit
from freqjax.data.sources import Reader
from freqjax.data.tfds import catalogue, reader
from freqjax.data.tfds.dataset import Dataset, Split
from freqjax.data.tfds.features import Example, mask_values
from freqjax.errors import InputError

_ID, _CROWD = "image/id", "objects/is_crowd"
_OWN_KEYS = (
    ("objects/mask", "objects/label"),
    ("objects/segmentation", "objects/label"),
    ("masks", "classes"),
)
_log = logging.getLogger(__name__)


def with_tfds(files: Reader[InstanceSplit], options: Any) -> Reader[InstanceSplit]:
    """`files`, which then reads TFDS data too. `options` are the task's `DataOptions`."""

    def read(root: Path, split: Split, *, cache_dir: str) -> InstanceSplit:
        return _Instances(split, cache_dir, options)

    return reader.extend(files, read, cache_dir=options.cache_dir, task="instance")


class _Instances(InstanceSplit):
    """An image's id is its image/id if it has one, and otherwise its position."""

    def __init__(self, split: Split, cache_dir: str, options: Any) -> None:
        masks = _object_masks(split.dataset, options.class_names)
        annotations = _Annotations(split, masks)
        self.source = str(split)
        self._names = [f"{split.name} image {n}" for n in range(len(split))]
        entries = [{"id": n, "file_name": name} for n, name in enumerate(self._names)]
        categories = dict[Id, str](masks.categories.items())
        settings = {"side": options.mask_size, "crowds": options.crowds}
        builder = functools.partial(
            TfdsInstances,
            ids=annotations.ids,
            source=split,
            listing=Listing(categories, entries, annotations, ()),
            files=[_ImageFile(split, n, name) for n, name in enumerate(self._names)],
            **settings,
        )
        records = cache.prepare(
            builder,
            origin=f"{split} with masks of side {options.mask_size}",
            files=split.local_files,
            settings=(split.dataset.name, split.identity, categories, settings),
            cache_dir=cache_dir,
        )
        ids = records.metadata["ids"]
        self._ids = ids if len(set(ids)) == len(ids) else list(range(len(ids)))
        self._open(records, categories)
        if split.dataset.name == "lvis" and split.name != "train":
            _log.warning(
                "%s is scored by COCO's rules, which count each unlabelled object that is found "
                "as a mistake. So its AP cannot be compared with LVIS's own.",
                split,
            )


class TfdsInstances(CocoInstances):
    """Adds the images' "ids" to the metadata."""

    def __init__(self, *, ids: list[Id], **options: Any) -> None:
        """`ids` is filled in as the annotations are read."""
        self._ids = ids
        super().__init__(**options)

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        yield from super()._generate_examples()
        self.info.metadata["ids"] = self._ids


@dataclasses.dataclass(frozen=True)
class _ImageFile:
    """As much of a `Path` as `read_image` uses."""

    split: Split
    index: int
    name: str

    def __str__(self) -> str:
        return self.name

    def read_bytes(self) -> bytes:
        return self.split[self.index].image("image")


class _Annotations(Mapping[Id, list[dict[str, Any]]]):
    """Each image's annotations in COCO's form, by its position. Reading them notes its id."""

    def __init__(self, split: Split, masks: catalogue.ObjectMasks) -> None:
        self._split, self._read, self._categories = split, masks.read, list(masks.categories)
        self.ids: list[Id] = list(range(len(split)))

    def __getitem__(self, key: Id) -> list[dict[str, Any]]:
        index = int(key)
        example = self._split[index]
        try:
            if self._split.dataset.has(_ID):
                own = np.asarray(example[_ID]).item()
                self.ids[index] = own.decode(errors="replace") if isinstance(own, bytes) else own
            return [self._entry(n, *found) for n, found in enumerate(self._read(example))]
        except InputError as error:
            raise InputError(f"{self._split.name} example {index} {error}") from error

    def __iter__(self) -> Iterator[Id]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self._split)

    def _entry(
        self, number: int, mask: np.ndarray, label: int, fields: dict[str, Any]
    ) -> dict[str, Any]:
        if number == MAX_INSTANCES:
            raise InputError(f"has over {MAX_INSTANCES} objects; cut it into tiles")
        if not 0 <= label < len(self._categories):
            raise InputError(f"has the class {label}, but {len(self._categories)} are named")
        rle = Runs.of_array(mask).rle()
        return {"id": number, "category_id": self._categories[label], "segmentation": rle, **fields}


def _object_masks(dataset: Dataset, given_names: Sequence[str]) -> catalogue.ObjectMasks:
    if known := catalogue.object_masks(dataset):
        return known
    for mask_key, class_key in _OWN_KEYS:
        if not dataset.has(mask_key, class_key) or "image" not in dataset.pictures():
            continue
        masks, classes = dataset.features[mask_key], dataset.features[class_key]
        if len(masks.shape) < 3 or len(classes.shape) != 1 or not classes.is_whole:
            continue
        if not (names := classes.class_names or given_names):
            raise InputError(f"{class_key} in {dataset.folder} has no names. Set data.class_names.")
        read = functools.partial(_stored_objects, mask_key, class_key, dataset.has(_CROWD))
        return catalogue.ObjectMasks(read, dict(enumerate(names)))
    catalogue.refuse_unlabelled(dataset.title, "instance")
    raise dataset.lacks(
        "the feature image, and each object's mask [H, W] and class number: as objects/mask and "
        "objects/label, or as masks and classes"
    )


def _stored_objects(
    mask_key: str, class_key: str, has_crowds: bool, example: Example
) -> Iterator[catalogue.Object]:
    masks, classes = example[mask_key], example[class_key]
    if len(masks) != len(classes):
        raise InputError(f"has {len(masks)} masks but {len(classes)} classes; give one for each")
    crowds = example[_CROWD] if has_crowds else [False] * len(masks)
    for mask, label, is_crowd in zip(masks, classes, crowds, strict=False):
        values = mask_values(mask)
        inside = values != 0
        if inside.any() and values[inside].min() != values.max():
            raise InputError(f"has several values in one of its {mask_key}; store it as 0 and 1")
        yield inside, int(label), {"iscrowd": int(is_crowd)}
