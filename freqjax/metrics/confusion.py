"""The confusion matrix, and the segmentation scores that follow from it."""

import dataclasses
from typing import Self

import numpy as np

from freqjax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Confusion:
    """Pixel counts [true class, predicted class]. Add two to merge them."""

    counts: np.ndarray

    @classmethod
    def empty(cls, num_classes: int) -> Self:
        """No pixels yet."""
        return cls(np.zeros((num_classes, num_classes), np.int64))

    @classmethod
    def of(
        cls, labels: np.ndarray, predictions: np.ndarray, *, num_classes: int, ignore_label: int
    ) -> Self:
        """Counts two integer arrays of one shape, leaving out pixels labelled `ignore_label`."""
        if labels.shape != predictions.shape:
            raise InputError(f"labels are {labels.shape} but predictions {predictions.shape}.")
        counted = labels != ignore_label
        true, predicted = labels[counted].astype(np.int64), predictions[counted].astype(np.int64)
        for name, values in (("labels", true), ("predictions", predicted)):
            if values.size and not 0 <= values.min() <= values.max() < num_classes:
                raise InputError(
                    f"{name} run from {values.min()} to {values.max()}, "
                    f"outside the classes 0 to {num_classes - 1}."
                )
        counts = np.bincount(true * num_classes + predicted, minlength=num_classes**2)
        return cls(counts.reshape(num_classes, num_classes))

    def __add__(self, other: Self) -> Self:
        """The counts of both."""
        return type(self)(self.counts + other.counts)

    def iou(self) -> np.ndarray:
        """Intersection over union [K]; NaN for a class that is neither labelled nor predicted."""
        hits = self.counts.diagonal()
        return _ratio(hits, self.counts.sum(0) + self.counts.sum(1) - hits)

    def accuracy(self) -> np.ndarray:
        """Share of each class's pixels that are predicted rightly [K]; NaN if it has none."""
        return _ratio(self.counts.diagonal(), self.counts.sum(1))

    def pixel_accuracy(self) -> float:
        """Share of all counted pixels that are predicted rightly."""
        return float(_ratio(self.counts.trace(), self.counts.sum()))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)
