"""A split of images and masks, and the meaning of its mask values."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.data import cache, folders, shapes
from freqjax.data.images import decode_image, decode_mask
from freqjax.data.masks import MAX_LABEL, ImageMaskPairs, Pair
from freqjax.errors import InputError, refuse

VOID = -1  # What ignored pixels become, whatever the files call them.


@dataclasses.dataclass(frozen=True)
class Example:
    """An RGB uint8 `image` [H, W, 3] and its `labels` [H, W]: int32 classes or VOID."""

    name: str
    image: np.ndarray
    labels: np.ndarray


class SemanticSplit:
    """Random access to decoded examples. The TFDS copy is prepared on first use.

    Attributes:
        listed_classes: The names that the data itself gives, if any.
    """

    def __init__(
        self,
        path: str,
        split: str,
        *,
        cache_dir: str = "",
        ignore_label: int = 255,
        reduce_zero_label: bool = False,
    ) -> None:
        """With `reduce_zero_label`, 0 is ignored too and the classes start at 1."""
        if not path:
            raise InputError("No data folder is set. Give --config.data.path=DIR.")
        self.listed_classes: tuple[str, ...]
        if path == shapes.PATH:
            pairs, version = shapes.pairs(split), shapes.VERSION
            self.listed_classes = shapes.CLASS_NAMES
        else:
            root = Path(path).expanduser().resolve()
            files = folders.find_pairs(root, split)
            pairs = [Pair(str(a), str(b), functools.partial(_read, a, b)) for a, b in files]
            path, version = str(root), cache.fingerprint(file for pair in files for file in pair)
            self.listed_classes = folders.read_class_names(root)
        self._origin = f"the {split} split of {path}"
        builder = functools.partial(ImageMaskPairs, pairs=pairs)
        self._records = cache.prepare(builder, self._origin, version, cache_dir)
        self._ignore_label = ignore_label
        self._classes = np.arange(MAX_LABEL + 1, dtype=np.int32) - reduce_zero_label
        self._classes[ignore_label] = VOID

    def __len__(self) -> int:
        """The number of examples."""
        return len(self._records)

    def __getitem__(self, index: int) -> Example:
        """One example at its original size."""
        record = self._records[index]
        labels = self._classes.take(decode_mask(record["mask"]))
        return Example(record["name"].decode(), decode_image(record["image"]), labels)

    def class_pixels(self) -> dict[int, int]:
        """The number of pixels of each class that occurs."""
        return {int(self._classes[row["value"]]): row["pixels"] for row in self._labelled()}

    def numbered_classes(self) -> tuple[str, ...]:
        """Names from "0" up, as far as at least half of them occur; a value beyond is a stray."""
        ranked = enumerate(sorted(self.class_pixels()), start=1)
        last = max((label for rank, label in ranked if label < 2 * rank), default=0)
        return tuple(map(str, range(last + 1)))

    def check_labels(self, num_classes: int) -> None:
        """Refuses mask values that are neither a class nor ignored, and a split with no label."""
        if not self._labelled():
            raise InputError(f"Every pixel in {self._origin} is ignored; check data.ignore_label.")
        if self._ignore_label == 255 and num_classes > 256:
            raise InputError(
                f"data.ignore_label=255 would ignore one of the {num_classes} classes. Set it to "
                f"the value of unlabelled pixels, or to {MAX_LABEL} if there are none."
            )
        problems = [
            f"{row['value']} in {row['masks']} masks, such as {', '.join(row['first'])}"
            for row in self._labelled()
            if self._classes[row["value"]] >= num_classes
        ]
        refuse(
            f"Masks hold values outside the {num_classes} classes. If one marks unlabelled pixels, "
            f"set data.ignore_label to it (now {self._ignore_label}). If the classes start at 1, "
            "set data.reduce_zero_label. Otherwise list them all in classes.txt or mend the masks:",
            problems,
        )

    def _labelled(self) -> list[dict[str, Any]]:
        rows = self._records.metadata["labels"]
        return [row for row in rows if self._classes[row["value"]] != VOID]


def _read(image: Path, mask: Path) -> tuple[bytes, bytes]:
    return image.read_bytes(), mask.read_bytes()
