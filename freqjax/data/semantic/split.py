"""A split of images and masks, and the meaning of its mask values."""

import collections
import copy
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from freqjax.data import palettes
from freqjax.data.bands import Bands
from freqjax.data.decoding import decode_samples
from freqjax.data.formats import checking, conversion
from freqjax.data.formats.classes import is_background
from freqjax.data.formats.records import Contents, Source
from freqjax.data.images import Facts
from freqjax.data.labels import MAX_LABEL, NO_DATA, labels_of
from freqjax.data.semantic.builder import ImageMaskPairs
from freqjax.data.softness import SOFT
from freqjax.errors import InputError, refuse

VOID = -1  # What ignored pixels become, whatever the files call them.

_FEW_VALUES = 8  # Slivers of real classes may look like an edge, but not this many.


@dataclasses.dataclass(frozen=True)
class Example:
    """An `image` [H, W, C] and its `labels` [H, W]: int32 classes or VOID."""

    name: str
    image: np.ndarray
    labels: np.ndarray


class SemanticSplit:
    """Random access to decoded examples. The TFDS copy is prepared on first use.

    Attributes:
        listed_classes: The names that the data itself gives, if any.
        has_colours: Whether its masks are read by a colour table.
        ignored_class: The class that `ignore_label` would otherwise be; VOID if none.
        skipped: What is wrong with each file that is left out.
        bands: How its images are read.
    """

    bands: Bands = Bands()
    skipped: Sequence[str] = ()
    _is_painted = False  # Whether its masks were painted from objects.

    def __init__(
        self,
        root: Path,
        source: Source,
        *,
        cache_dir: str = "",
        ignore_label: int = 255,
        reduce_zero_label: bool = False,
        mask_values: str = "auto",
        max_bad_files: int = 0,
    ) -> None:
        """With `reduce_zero_label`, 0 is ignored too and the classes start at 1."""
        contents = conversion.for_semantic(source, mask_values)
        self.source: Source | str = source
        self._prefix, self._is_painted = checking.prefix_of(root), not contents.has_masks
        if self._is_painted and contents.records and reduce_zero_label:
            raise InputError(
                f"data.reduce_zero_label is for masks of classes, and {source} has objects. To "
                "ignore the background, set data.ignore_label=0."
            )
        if self._is_painted and ignore_label == 255:  # Here that would be a class like any other.
            ignore_label = MAX_LABEL
        records = checking.prepare(
            ImageMaskPairs,
            source,
            contents,
            prefix=self._prefix,
            purpose="with masks of classes",
            cache_dir=cache_dir,
        )
        self._open(records, contents, ignore_label, reduce_zero_label)
        self.skipped = [*contents.problems, *map(self._relocate, records.metadata["problems"])]
        self._file_problems = checking.skip(source, self.skipped, max_bad_files)

    def _open(
        self, records: Any, contents: Contents, ignore_label: int, reduce_zero_label: bool
    ) -> None:
        """`records` has the examples, and the "metadata" of `builder.Notes`."""
        self._records = records
        self.listed_classes, self.has_colours = contents.class_names, bool(contents.colours)
        self._ignore_label = ignore_label
        self._positions = np.arange(len(self._records))
        self._classes = np.arange(MAX_LABEL + 1, dtype=np.int32) - reduce_zero_label
        self._classes[list(contents.values)] = list(contents.values.values())
        self.ignored_class = int(self._classes[ignore_label])
        self._classes[[ignore_label, NO_DATA]] = VOID
        self._is_thresholded = False

    def __len__(self) -> int:
        """The number of examples."""
        return len(self._positions)

    def __getitem__(self, index: int) -> Example:
        """One example at its original size."""
        position = int(self._positions[index])
        (image, mask), table = self._read(position), self._classes
        labels = cv2.LUT(mask, table[:256]) if mask.dtype == np.uint8 else table.take(mask)
        return Example(self._relocate(self._records.metadata["names"][position]), image, labels)

    def _read(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        """An image, and its mask's values as uint8 or uint16."""
        record = self._records[position]
        return self.bands.decode(record["image"]), labels_of(decode_samples(record["mask"]))

    @property
    def names(self) -> list[str]:
        """Each image's path within the data folder."""
        names, prefix = self._records.metadata["names"], self._records.metadata["prefix"]
        return [names[n].removeprefix(prefix) for n in self._positions]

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
        """Each image's folder within the data folder."""
        return [os.path.dirname(name) for name in self.names]

    @property
    def labelled(self) -> np.ndarray:
        """Which masks have a pixel that is not ignored."""
        values = self._records.metadata["mask_values"]
        return np.array([(self._classes[values[n]] != VOID).any() for n in self._positions], bool)

    @property
    def label_digests(self) -> list[str]:
        """A digest of each mask."""
        return [self._records.metadata["mask_digests"][n] for n in self._positions]

    @property
    def facts(self) -> list[Facts]:
        """The facts of each image."""
        return [Facts(*self._records.metadata["images"][n]) for n in self._positions]

    @property
    def image_files(self) -> list[str]:
        """What to call each image of `facts` in a message."""
        return [self._relocate(self._records.metadata["names"][n]) for n in self._positions]

    @property
    def palette(self) -> list[list[int]]:
        """The distinct `palettes.Entry`s of its palette masks."""
        return sorted(list(entry) for entry in self._entries() if entry.first >= 0)

    def subset(self, chosen: np.ndarray) -> Self:
        """The examples where `chosen` is true. Counts of labels stay those of the whole."""
        part = copy.copy(self)
        part._positions = self._positions[chosen]
        return part

    def for_classes(self, names: Sequence[str]) -> Self:
        """Numbers painted objects as `names` does, since files may list their categories apart.

        Masks of classes keep their values, and so does any data if `names` are just numbers.
        """
        if not self._is_painted or list(names) in ([], list(map(str, range(len(names))))):
            return self
        own, classes = self.listed_classes, {name: n for n, name in enumerate(names)}
        classes[own[0]] = next((n for n, name in enumerate(names) if is_background(name)), 0)
        if names[classes[own[0]]] in own[1:]:
            raise InputError(f"The classes {tuple(names)} must begin with one for the background.")
        present = [
            own[row["value"]] for row in self._records.metadata["labels"] if row["value"] < len(own)
        ]
        refuse(
            f"{self.source} has objects of categories that are not among the classes. Spell the "
            "names alike, or list them in the training data:",
            [name for name in present if name not in classes],
        )
        changed = copy.copy(self)
        changed.listed_classes, changed._is_painted = tuple(names), False
        changed._classes = np.full_like(self._classes, VOID)
        changed._classes[: len(own)] = [classes.get(name, VOID) for name in own]
        changed._classes[changed._classes == self._ignore_label] = VOID
        return changed

    def is_black_and_white(self) -> bool:
        """Whether the masks hold just 0 and an ignored 255, or those two with soft edges."""
        values = [row["value"] for row in self._records.metadata["labels"]]
        is_hard = values == [0, 255] and self._classes[255] == VOID
        return bool(self._classes[0] == 0 and (is_hard or self._is_soft()))

    def with_white_foreground(self) -> Self:
        """Reads 255 as class 1. Soft edges are cut between 127 and 128."""
        changed = copy.copy(self)
        changed._classes, changed._is_thresholded = self._classes.copy(), self._is_soft()
        if changed._is_thresholded:
            changed._classes[:256] = np.arange(256) > 127
            changed._classes[self._ignore_label] = VOID
            changed.ignored_class = VOID
        changed._classes[255] = 1
        return changed

    def class_pixels(self) -> dict[int, int]:
        """The number of pixels of each class that occurs."""
        pixels: collections.Counter[int] = collections.Counter()
        for row in self._labels():
            pixels[int(self._classes[row["value"]])] += row["pixels"]
        return dict(pixels)

    def ignored_pixels(self) -> int:
        """The number of pixels that hold `ignore_label`."""
        rows = self._records.metadata["labels"]
        return sum(row["pixels"] for row in rows if row["value"] == self._ignore_label)

    def numbered_classes(self) -> tuple[str, ...]:
        """Names from "0" up, as far as at least half of them occur; a value beyond is a stray."""
        ranked = enumerate(sorted(self.class_pixels()), start=1)
        last = max((label for rank, label in ranked if label < 2 * rank), default=0)
        return tuple(map(str, range(last + 1)))

    def problems(self, num_classes: int) -> list[str]:
        """Unusable files, and mask values that are neither a class nor ignored."""
        problems = list(self._file_problems)
        if self._classes[255] != 1:
            problems += [
                f"{self._relocate(name)} is in a lossy format, which suits only data of two "
                "classes in black and white; export it as PNG"
                for name in self._records.metadata["lossy"]
            ]
        if not self._labels():
            problems.append(f"Every pixel in {self.source} is ignored; check data.ignore_label")
        if self._ignore_label == 255 and num_classes > 256:
            problems.append(
                f"data.ignore_label=255 would ignore one of the {num_classes} classes; set it to "
                f"the value of unlabelled pixels, or to {MAX_LABEL} if there are none"
            )
        strays = [row for row in self._labels() if self._classes[row["value"]] >= num_classes]
        if soft := self._soft_edges(bool(strays)):
            return problems + soft
        if clash := palettes.disagreement(self._entries(), self._entries()):
            problems.append(clash)
        if strays:
            problems.append(
                f"Masks hold values outside the {num_classes} classes. If one marks unlabelled "
                f"pixels, set data.ignore_label to it (now {self._ignore_label}). If the classes "
                "start at 1, set data.reduce_zero_label. Otherwise list them all in classes.txt or "
                "mend the masks: "
                + "; ".join(map(self._where, strays[:3]))
                + ("; ..." * (len(strays) > 3))
            )
        return problems + (self._hidden_foreground() if num_classes == 2 else [])

    def palette_problems(self, trained: Sequence[Sequence[int]]) -> list[str]:
        """Any clash with the `palette` of the training masks."""
        known = {palettes.Entry(*entry): "the training data" for entry in trained}
        return list(filter(None, [palettes.disagreement(self._entries(), known)]))

    def _entries(self) -> dict[palettes.Entry, str]:
        noted = self._records.metadata["palette"]
        return {palettes.Entry(*entry): self._relocate(mask) for entry, mask in noted}

    def _is_soft(self) -> bool:
        """Whether every mask is black and white, and some have antialiased edges."""
        return bool(self._records.metadata["soft"]) and not self._records.metadata["with_classes"]

    def _soft_edges(self, has_strays: bool) -> list[str]:
        """Antialiased masks whose greys would be taken for classes."""
        soft = self._records.metadata["soft"]
        if self._is_thresholded or not soft:
            return []
        masks = collections.Counter(value for _, values in soft for value in values)
        rows = self._records.metadata["labels"]
        only_there = sum(masks[row["value"]] == row["masks"] for row in rows)
        if only_there <= _FEW_VALUES and not (has_strays and self._is_soft()):
            return []
        more = f" (so do {len(soft) - 1} more)" * (len(soft) > 1)
        others = "".join(
            f". Greys are not thresholded for you, since {self._relocate(name)} has other classes"
            for name in self._records.metadata["with_classes"][:1]
        )
        return [f"{self._relocate(soft[0][0])} {SOFT}{more}{others}"]

    def _hidden_foreground(self) -> list[str]:
        """Refuses two-class masks whose ignored 255 never meets a 1, as it may be the object."""
        rows = {row["value"]: row for row in self._records.metadata["labels"]}
        if (
            255 not in rows
            or self._classes[255] != VOID
            or rows.get(1, {}).get("with_255")
            or 2 in rows
        ):
            return []
        return [
            f"The ignored {self._where(rows[255])}, never lies beside a 1. If it is the "
            "foreground, save all masks as 0 and 1, or all as 0 and 255; if not, save it as 254 "
            "and ignore that"
        ]

    def _labels(self) -> list[dict[str, Any]]:
        rows = self._records.metadata["labels"]
        return [row for row in rows if self._classes[row["value"]] != VOID]

    def _where(self, row: dict[str, Any]) -> str:
        examples = ", ".join(map(self._relocate, row["first"]))
        return f"{row['value']} in {row['masks']} masks, such as {examples}"

    def _relocate(self, text: str) -> str:
        return checking.relocate(text, self._records.metadata["prefix"], self._prefix)
