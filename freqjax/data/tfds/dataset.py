"""A prepared data set: what its folder says of it, and its splits."""

import dataclasses
import functools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from etils import epath

from freqjax import paths
from freqjax.data.tfds.features import Example, Feature, flatten
from freqjax.data.tfds.shards import READERS, Shards
from freqjax.errors import InputError


class Dataset:
    """One version of one config.

    Attributes:
        folder: Where it is.
        name: Its name in TFDS, without the config.
        title: NAME[/CONFIG].
        description: The text of its features.json.
        info: TFDS's `DatasetInfo`.
        features: By their keys in a record.
    """

    def __init__(self, folder: epath.Path) -> None:
        """Reads the description, and no record."""
        if not (folder / "features.json").exists():
            raise InputError(
                f"{folder} has no features.json, which TFDS has written since version 4.0. Copy "
                "that file too, or prepare the data set again."
            )
        try:
            self.description = (folder / "features.json").read_text()
            for text in (self.description, (folder / "dataset_info.json").read_text()):
                json.loads(text, object_hook=_refuse_foreign_class)
            self.info = tfds.builder_from_directory(folder).info
        except Exception as error:  # TFDS raises nearly every type on a damaged description.
            raise InputError(f"Cannot open the description in {folder}: {error!s:.300}") from error
        self.folder, self.name = folder, self.info.name
        self.title = "/".join(filter(None, (self.name, self.info.config_name)))
        self.features: dict[str, Feature] = dict(flatten(self.info.features))

    def has(self, *keys: str) -> bool:
        """Whether it has all of these features."""
        return all(key in self.features for key in keys)

    def pictures(self) -> list[str]:
        """The keys of the features that are [H, W] or [H, W, C]."""
        return [key for key, feature in self.features.items() if len(feature.shape) in (2, 3)]

    def lacks(self, wanted: str) -> InputError:
        """The error for a data set without the `wanted` features."""
        return InputError(f"{self.folder} needs {wanted}. It has {', '.join(self.features)}.")

    @functools.cached_property
    def stamps(self) -> dict[str, Any]:
        """Its files by name. In a bucket, each has a value that changes when it is written."""
        if not paths.is_bucket(self.folder):
            return dict.fromkeys(file.name for file in self.folder.iterdir())
        import fsspec

        listing = fsspec.filesystem("gcs").ls(str(self.folder), detail=True)
        return {Path(file["name"]).name: (file["size"], file.get("generation")) for file in listing}


@dataclasses.dataclass(frozen=True)
class Split:
    """One split's examples, for a builder to read in order. Splits compare by place and name."""

    folder: epath.Path
    name: str
    dataset: Dataset = dataclasses.field(compare=False)

    def __str__(self) -> str:
        """Its place."""
        return f"the {self.name} split of {self.folder}"

    def __len__(self) -> int:
        """The number of examples."""
        return len(self.shards)

    def __getitem__(self, index: int) -> Example:
        """One example."""
        return Example(self.shards[index], self.dataset.features)

    @functools.cached_property
    def shards(self) -> Shards:
        """In the first of the data set's formats whose files are all there."""
        info = self.dataset.info
        split = info.splits[self.name]
        if not split.num_examples:
            raise InputError(f"{self.folder} has no example in its split {self.name!r}.")
        stored = [info.file_format or tfds.core.FileFormat.TFRECORD, *info.alternative_file_formats]
        missing = []
        for format in (kind.value for kind in stored if kind.value in READERS):
            template = split.filename_template.replace(filetype_suffix=format)
            names = template.sharded_filenames(split.num_shards)
            if not (absent := [name for name in names if name not in self.dataset.stamps]):
                return Shards([self.folder / name for name in names], split.shard_lengths, format)
            missing += absent
        if missing:
            raise InputError(f"{self.folder / missing[0]} is missing. Copy all of that folder.")
        raise InputError(
            f"{self.folder} is stored as {stored[0].value}. Prepare it as TFRecord or ArrayRecord."
        )

    @property
    def local_files(self) -> Sequence[Path]:
        """The files whose bytes identify it. A bucket's are not fetched just for that."""
        return [] if paths.is_bucket(self.folder) else [Path(file) for file in self.shards.files]

    @property
    def identity(self) -> object:
        """What tells it from other data, besides the bytes of `local_files`."""
        stamps = [(file.name, self.dataset.stamps[file.name]) for file in self.shards.files]
        return self.dataset.name, self.dataset.description, stamps, len(self)


def _refuse_foreign_class(entry: dict[str, Any]) -> None:
    """TFDS imports the module of each feature's class, which would run whatever the file names."""
    for key in ("pythonClassName", "python_class_name", "type"):
        module = name.rpartition(".")[0] if isinstance(name := entry.get(key), str) else ""
        if module and not module.startswith("tensorflow_datasets.") and module not in sys.modules:
            raise InputError(
                f"it has a feature of the class {name}, and freqjax imports no code that data "
                "names. Import that module first, and call freqjax from Python."
            )
