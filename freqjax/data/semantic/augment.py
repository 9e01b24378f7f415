"""Scaling, cropping, rotation and flipping of an image with its labels, to a static shape."""

import dataclasses
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from freqjax.data import examples, geometry, transforms
from freqjax.data.colour import draw_jitter
from freqjax.data.geometry import Size, pad_to, scaled_crop, scaled_size
from freqjax.data.semantic.split import VOID, Example
from freqjax.errors import InputError

_CROP_REDRAWS = 10


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Random scale, crop, rotation and flips to one shape, and the draw of the colour jitter.

    Attributes:
        crop_size: (height, width) of the result.
        base_size: The long and short side that an image fits at ratio 1; () for its own size.
        scale_range: Bounds of the uniform ratio.
        max_class_share: A crop is redrawn, up to ten times, until it holds two classes and none
            covers this share of its labelled pixels. 1 keeps the first crop.
        flip: Mirror half of the examples.
        colour_jitter: Draw changes of brightness, contrast, saturation and hue.
        rotation: The largest angle, in degrees. Labels from outside the image are void.
        vertical_flip: Turn half of the examples upside down.
        transform: The user's own augmentation, which comes first; see `transforms.apply`.
        ignore_label: What ignored pixels are in the labels that `transform` takes and returns.
        num_classes: Any other label that it returns must be below this; 0 for no such check.
    """

    crop_size: Size = (512, 512)
    base_size: tuple[int, ...] = ()
    scale_range: tuple[float, float] = (0.5, 2.0)
    max_class_share: float = 0.75
    flip: bool = True
    colour_jitter: bool = True
    rotation: float = 0
    vertical_flip: bool = False
    transform: Callable[..., Any] | None = None
    ignore_label: int = 255
    num_classes: int = 0

    def __post_init__(self) -> None:
        """Checks the options."""
        transforms.check_options(self.rotation, self.transform)

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "image", "labels", the "extent" that is not padding, and "jitter" if on."""
        if self.transform is not None:
            example = self._transformed(example, rng)
        ratio = rng.uniform(min(self.scale_range), max(self.scale_range))
        scaled = scaled_size(example.labels.shape, self.base_size, ratio)
        extent = min(scaled[0], self.crop_size[0]), min(scaled[1], self.crop_size[1])
        angle = rng.uniform(-self.rotation, self.rotation) if self.rotation else 0
        for _ in range(1 + _CROP_REDRAWS):
            top, left = rng.integers(np.subtract(scaled, extent), endpoint=True)
            if angle:  # The crop's window turns, so its corners show the image where there is any.
                to_source = geometry.crop_matrix(example.labels.shape, scaled, (top, left))
                to_source = to_source @ geometry.rotation_matrix(angle, extent)
                labels = geometry.warp_labels(example.labels, to_source, extent, VOID)
            else:
                labels = scaled_crop(example.labels, scaled, (top, left), extent, nearest=True)
            if extent == scaled or self._is_varied(labels):
                break
        if angle:
            image = geometry.warp_image(example.image, to_source, extent)
        else:
            image = scaled_crop(example.image, scaled, (top, left), extent, nearest=False)
        for axis, is_on in ((1, self.flip), (0, self.vertical_flip)):
            if is_on and rng.random() < 0.5:
                image, labels = geometry.flip(image, axis), geometry.flip(labels, axis)
        augmented = {
            "image": pad_to(image, self.crop_size),
            "labels": pad_to(labels.astype(np.int16), self.crop_size, VOID),
            "extent": np.array(extent, np.int32),
        }
        return augmented | ({"jitter": draw_jitter(rng)} if self.colour_jitter else {})

    def _transformed(self, example: Example, rng: np.random.Generator) -> Example:
        if (example.labels == self.ignore_label).any() and self.ignore_label != VOID:
            raise InputError(
                f"{example.name} has pixels of class {self.ignore_label}, so that value cannot "
                "mark ignored pixels for the augmentation. Choose another ignore_label."
            )
        labels = np.where(example.labels == VOID, self.ignore_label, example.labels)
        largest = max(self.num_classes - 1, self.ignore_label, labels.max())
        is_narrow = self.ignore_label >= 0 and largest < 256  # Every library takes uint8.
        given = {
            "image": example.image,
            "labels": labels.astype(np.uint8 if is_narrow else np.int32),
        }
        result = transforms.apply(self.transform, given, rng)
        with transforms.checking(example.name):
            image, labels = examples.semantic(result, self.ignore_label, self.num_classes)
            image = transforms.like(example.image, image, "image")
        classes = labels.astype(np.int32)
        return Example(example.name, image, np.where(labels == self.ignore_label, VOID, classes))

    def _is_varied(self, labels: np.ndarray) -> bool:
        if self.max_class_share >= 1:
            return True
        classes = max(int(labels.max()), 0) + 1  # VOID wraps around to beyond them.
        counts = cv2.calcHist([labels.astype(np.uint16)], [0], None, [classes], [0, classes])
        return counts.max() < self.max_class_share * counts.sum()
