"""Adds prepared TFDS data sets to what a task reads."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from freqjax.data.layout import NAMING_SPLITS, Layout
from freqjax.data.sources import Data, Reader
from freqjax.data.tfds import catalogue, finding
from freqjax.data.tfds.dataset import Dataset, Split


def find_layout(root: Path, cache_dir: str, task: str) -> Layout[Split]:
    """The splits of the data set that `root` names."""
    dataset = Dataset(finding.find_folder(root, cache_dir, task))
    names = {name: name for name in dataset.info.splits}
    aliases = catalogue.SPLIT_ALIASES.get(dataset.name, {}).items()
    names = {alias: name for alias, name in aliases if name in names} | names
    splits = [(alias, Split(dataset.folder, name, dataset)) for alias, name in names.items()]
    return Layout(root, splits, lambda _: NAMING_SPLITS)


def extend(
    reader: Reader[Data], read: Callable[..., Data], *, cache_dir: str, task: str
) -> Reader[Data]:
    """`reader`, but with a TFDS split opened as `read(root, split, cache_dir=)`."""

    def find(root: Path) -> Layout[Any]:
        is_tfds = finding.is_tfds(root)
        return find_layout(root, cache_dir, task) if is_tfds else reader.find_layout(root)

    def read_files(root: Path, source: Any, **options: Any) -> Data:
        if not isinstance(source, Split):
            return reader.read_files(root, source, **options)
        with source.reading():
            return read(root, source, **options)

    return dataclasses.replace(reader, find_layout=find, read_files=read_files)
