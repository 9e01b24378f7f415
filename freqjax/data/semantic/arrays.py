"""A user's own source of images with class labels."""

from typing import Any

import numpy as np

from freqjax.data import examples
from freqjax.data.arrays import ArraySource
from freqjax.data.formats.records import Contents
from freqjax.data.images import facts_of
from freqjax.data.labels import MAX_LABEL
from freqjax.data.semantic.builder import Checked, Notes, describe_labels
from freqjax.data.semantic.split import SemanticSplit


class SemanticArrays(SemanticSplit):
    """A split whose examples are {"image": [H, W, C], "labels": [H, W]}, read from `source`."""

    def __init__(self, source: Any, *, name: str, ignore_label: int = 255) -> None:
        """Checks every example. `ignore_label` may be negative, as PyTorch's -100 is."""
        self.source, self._prefix, self._given_ignore_label = name, "", ignore_label
        stored = ignore_label if 0 <= ignore_label <= MAX_LABEL else MAX_LABEL
        records, notes = ArraySource(source, name), Notes()
        for index, checked in enumerate(records.scan(self._examine)):
            notes.add(records.name_of(index), records.name_of(index), checked)
        records.metadata = notes.metadata() | {"prefix": self._prefix}
        self._open(records, Contents(()), stored, reduce_zero_label=False)

    def problems(self, num_classes: int) -> list[str]:
        """Labels that are neither a class nor ignored."""
        ignored = self._given_ignore_label
        strays = [row for row in self._labels() if self._classes[row["value"]] >= num_classes]
        if not self._labels():
            return [f'All "labels" of {self.source} are ignore_label={ignored}; check that value']
        if ignored == 255 and num_classes > 256:
            return [
                f"ignore_label=255 would ignore one of the {num_classes} classes; set it to the "
                "value of unlabelled pixels, or to -1 if there are none"
            ]
        if strays:
            return [
                f'The "labels" of {self.source} hold values outside the {num_classes} classes, '
                f"which count from 0. If one marks unlabelled pixels, set ignore_label to it (now "
                f"{ignored}). Otherwise list them all in class_names: "
                + "; ".join(map(self._where, strays[:3]))
            ]
        return self._hidden_foreground() if num_classes == 2 else []

    def _read(self, position: int) -> tuple[np.ndarray, np.ndarray]:
        image, mask = self._records.read(position, self._parse)
        return self.bands.convert(image), mask

    def _parse(self, example: Any) -> tuple[np.ndarray, np.ndarray]:
        """The image's own bands, and its labels as a mask file would hold them."""
        image, labels = examples.semantic(example, self._given_ignore_label)
        if labels.dtype == np.uint8:
            return image, np.ascontiguousarray(labels)
        mask = labels.astype(np.uint16)
        if not 0 <= self._given_ignore_label <= MAX_LABEL:
            mask[labels == self._given_ignore_label] = MAX_LABEL
        return image, mask

    def _examine(self, example: Any) -> Checked:
        image, mask = self._parse(example)
        return Checked(b"", b"", facts_of(image), *describe_labels(mask))
