"""A TFDS data set as pairs of images with matching keypoints."""

import dataclasses
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.data import cache, images
from freqjax.data.correspondence.pair import Pair, visible
from freqjax.data.correspondence.split import PairImages, PairSplit
from freqjax.data.layout import Layout
from freqjax.data.sources import Reader
from freqjax.data.tfds import finding
from freqjax.data.tfds.dataset import Dataset, Split
from freqjax.data.tfds.features import Example
from freqjax.data.tfds.unlabelled import refuse_unlabelled
from freqjax.errors import InputError, refuse

_IMAGES, _POINTS, _CLASS = ("source", "target"), ("source_points", "target_points"), "class"


def with_tfds(files: Reader[PairSplit], cache_dir: str) -> Reader[PairSplit]:
    """`files`, which then reads TFDS data too. A name is looked for in `cache_dir`."""

    def find_layout(root: Path) -> Layout[Any]:
        if finding.is_tfds(root):
            return finding.find_splits(root, cache_dir, "correspondence")
        return files.find_layout(root)

    def read_files(root: Path, source: Any, **options: Any) -> PairSplit:
        if isinstance(source, Split):
            return _Pairs(source, **options)
        return files.read_files(root, source, **options)

    return dataclasses.replace(files, find_layout=find_layout, read_files=read_files)


class _Pairs(PairSplit):
    def __init__(self, split: Split, *, cache_dir: str) -> None:
        dataset = split.dataset
        _check_features(dataset)
        names = dataset.features[_CLASS].class_names if dataset.has(_CLASS) else ()
        records = cache.prepare(
            functools.partial(TfdsPairs, split=split, class_names=names),
            origin=f"the pairs of {split}",
            files=split.local_files,
            settings=(split.identity, names),
            cache_dir=cache_dir,
        )
        self.source, self.protocol, self.pairs = str(split), "image", []
        for index, (points, category) in enumerate(records.metadata["pairs"]):
            origin = f"{split.name} pair {index}"
            # A `Pair` identifies its images by path. These paths serve only as names.
            source, target = (Path(f"{key} of {origin}") for key in _IMAGES)
            self.pairs.append(Pair(origin, source, target, np.array(points), category))
        self._open(records, [file for pair in self.pairs for file in (pair.source, pair.target)])


class TfdsPairs(PairImages):
    """Stores each pair's two images. The metadata also has the "pairs": points and class."""

    def __init__(self, *, split: Split, class_names: tuple[str, ...], **options: Any) -> None:
        """`options` are those of every TFDS builder."""
        self._split, self._class_names = split, class_names
        super().__init__(files=(), **options)

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        noted: list[tuple[images.Facts, str]] = []
        pairs, problems = [], []
        for result in cache.in_threads(self._check, range(len(self._split))):
            if isinstance(result, str):
                problems.append(result)
                continue
            both, *labels = result
            pairs.append(labels)
            for data, facts in both:
                yield len(noted), {"image": io.BytesIO(data)}
                noted.append((facts, facts.digest))
        refuse(f"{self._split.folder} cannot be used as it is:", problems)
        self.info.metadata.update(images=noted, pairs=pairs)

    def _check(self, index: int) -> tuple[list[tuple[bytes, images.Facts]], Any, str] | str:
        example = self._split[index]
        name = culprit = f"{self._split.name} pair {index}"
        try:
            points, category, both = _points(example), self._category(example), []
            for key in _IMAGES:
                culprit = f"{key} of {name}"
                data = example.image(key)
                both.append((data, images.examine(data)))
        except InputError as error:
            return f"{culprit} {error}"
        return both, points.tolist(), category

    def _category(self, example: Example) -> str:
        if not self._split.dataset.has(_CLASS):
            return ""
        if isinstance(value := example[_CLASS], bytes):
            return value.decode(errors="replace")
        if self._class_names:
            return self._class_names[int(value)] if value >= 0 else ""  # TFDS's -1 is no label.
        return str(value)


def _check_features(dataset: Dataset) -> None:
    shapes = [dataset.features[key].shape[1:] for key in _POINTS if dataset.has(key)]
    if shapes != [(2,), (2,)] or not set(_IMAGES) <= set(dataset.pictures()):
        refuse_unlabelled(dataset.title, "correspondence")
        raise dataset.lacks(
            "the images source and target, and source_points and target_points as [N, 2]"
        )


def _points(example: Example) -> np.ndarray:
    """The visible ones, as [N, 4]."""
    source, target = (np.array(example[key], float).reshape(-1, 2) for key in _POINTS)
    if len(source) != len(target):
        raise InputError(
            f"has {len(source)} source_points but {len(target)} target_points; give them in pairs"
        )
    return visible(np.hstack([source, target]))
