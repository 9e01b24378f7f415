"""A split of images with object masks, and how its categories map onto a model's classes."""

import copy
import dataclasses
import functools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from freqjax.data.bands import Bands
from freqjax.data.formats import checking, conversion
from freqjax.data.formats.records import Id, Source
from freqjax.data.images import Facts
from freqjax.data.instance.builder import CocoInstances
from freqjax.errors import refuse

_log = logging.getLogger(__name__)
_MARKED = {
    "crowds": "are crowds, and are not trained on. data.crowds=objects reads them as objects",
    "uncrowded": "are read as objects, like CVAT's brush masks. data.crowds=keep makes them crowds",
}
_DOUBTS = {
    "empty": "cover no pixel, so they are scored but not trained on",
    "misboxed": "have a bbox (x, y, width, height) that differs from their mask. Training takes "
    "boxes from the masks, and box AP takes them from bbox",
}


@dataclasses.dataclass(frozen=True)
class Example:
    """An image and its G objects, crowds apart.

    Attributes:
        id: The image's id in the annotation file.
        image: [H, W, C].
        classes: int32 [G].
        frames: [G, 4], the bounds of each mask, which may reach beyond the image.
        masks: uint8 [G, S, S / 8], each mask within its frame, after `np.packbits`.
        encoded_annotations: JSON behind `annotations`.
    """

    id: Id
    image: np.ndarray
    classes: np.ndarray
    frames: np.ndarray
    masks: np.ndarray
    encoded_annotations: bytes


class InstanceSplit:
    """Random access to decoded examples. The TFDS copy is prepared on first use.

    Attributes:
        source: Where its annotations are.
        categories: The name of each of its category ids.
        images: A table with each image's `height` and `width`, its number of `objects` to train
            on, and its `position` in the file.
        counts: The number of annotations of each category, by name.
        crowds: The number of crowds in the file.
        skipped: What is wrong with each file that is left out.
        bands: How its images are read.
    """

    bands: Bands = Bands()
    skipped: Sequence[str] = ()

    def __init__(
        self,
        root: Path,
        source: Source,
        *,
        cache_dir: str = "",
        mask_size: int = 128,
        crowds: str = "auto",
        mask_values: str = "auto",
        max_bad_files: int = 0,
    ) -> None:
        """Until `for_classes` is called, the classes are the file's own categories."""
        self.source: Source | str = source
        contents, prefix = conversion.for_instance(source, mask_values), checking.prefix_of(root)
        records = checking.prepare(
            functools.partial(CocoInstances, side=mask_size, crowds=crowds),
            source,
            contents,
            prefix=prefix,
            purpose=f"with masks of side {mask_size} and crowds={crowds}",
            cache_dir=cache_dir,
        )
        metadata = records.metadata
        damaged = [checking.relocate(x, metadata["prefix"], prefix) for x in metadata["problems"]]
        self.skipped = [*contents.problems, *damaged]
        problems = checking.skip(source, self.skipped, max_bad_files)
        refuse(f"{source} cannot be used as it is:", problems)
        kept = [contents.records[n] for n in metadata["positions"]]
        self._names = [x.name or str(x.image).removeprefix(prefix) for x in kept]
        self._ids = metadata["ids"]
        self._open(records, dict(contents.categories))

    def _open(self, records: Any, categories: dict[Id, str]) -> None:
        """`records` has the examples, and the "metadata" that `CocoInstances` describes."""
        self._records, self.categories = records, categories
        self._classes = np.arange(len(self.categories), dtype=np.int32)
        metadata = self._records.metadata
        self.counts = dict(zip(self.categories.values(), metadata["counts"], strict=True))
        sizes = np.transpose([facts[:2] for facts in metadata["images"]])
        columns = [*sizes, metadata["objects"], np.arange(len(records))]
        self.images = np.rec.fromarrays(
            columns, [(name, int) for name in ("height", "width", "objects", "position")]
        )
        self.crowds = metadata["crowds"]
        for kind, meaning in _MARKED.items():
            if count := metadata[kind]:
                _log.info("%s: %d annotations with iscrowd=1 %s", self.source, count, meaning)
        for kind, meaning in _DOUBTS.items():
            if names := self._records.metadata[kind]:
                listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
                _log.warning("%s: %d annotations %s (%s)", self.source, len(names), meaning, listed)

    def __len__(self) -> int:
        """The number of images."""
        return len(self.images)

    def __getitem__(self, index: int) -> Example:
        """One example at its original size."""
        position = int(self.images.position[index])
        image, record = self._read(position)
        return Example(
            self._ids[position],
            image,
            self._classes[record["categories"]],
            record["frames"],
            record["masks"],
            record["annotations"],
        )

    def _read(self, position: int) -> tuple[np.ndarray, dict[str, Any]]:
        """An image and its record."""
        record = self._records[position]
        return self.bands.decode(record["image"]), record

    @property
    def names(self) -> list[str]:
        """Each image's file name."""
        return [self._names[position] for position in self.images.position]

    @property
    def digests(self) -> list[str]:
        """A digest of each image's pixels."""
        return [facts.digest for facts in self.facts]

    @property
    def image_keys(self) -> set[str]:
        """What identifies its images in other data sets: their digests."""
        return set(self.digests)

    @property
    def groups(self) -> list[str]:
        """The folders in each image's file name, which may be written with backslashes."""
        return [name.replace("\\", "/").rpartition("/")[0] for name in self.names]

    @property
    def labelled(self) -> np.ndarray:
        """Which images have an object to train on."""
        return self.images.objects > 0

    @property
    def label_digests(self) -> list[str]:
        """A digest of each image's annotations."""
        return [self._records.metadata["label_digests"][n] for n in self.images.position]

    @property
    def facts(self) -> list[Facts]:
        """The facts of each image."""
        return [Facts(*self._records.metadata["images"][n]) for n in self.images.position]

    @property
    def image_files(self) -> list[str]:
        """What to call each image of `facts` in a message."""
        return [self._names[position] for position in self.images.position]

    def annotations(self, example: Example) -> list[dict[str, Any]]:
        """All that is scored on an image, in COCO's form, with the file's category ids."""
        ids = list(self.categories)
        return [
            {"image_id": example.id, "category_id": ids[entry.pop("category")], **entry}
            for entry in json.loads(example.encoded_annotations)
        ]

    def ids_of(self, names: Sequence[str]) -> list[Id | None]:
        """The file's id for each category name; None where it has none."""
        ids = {name: key for key, name in self.categories.items()}
        return [ids.get(name) for name in names]

    def subset(self, chosen: np.ndarray) -> Self:
        """The images where `chosen` is true, or those at the indices that it lists."""
        part = copy.copy(self)
        part.images = self.images[chosen]
        return part

    def for_classes(self, names: Sequence[str]) -> Self:
        """Numbers the categories as `names` does. They are matched by name, not by id."""
        classes = {name: index for index, name in enumerate(names)}
        refuse(
            f"{self.source} has objects of categories that the training data does not list. "
            "Spell the names alike, or list them there:",
            [name for name, count in self.counts.items() if count and name not in classes],
        )
        renumbered = copy.copy(self)
        renumbered._classes = np.array(
            [classes.get(n, -1) for n in self.categories.values()], np.int32
        )
        return renumbered
