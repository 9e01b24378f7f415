"""Scaling, cropping and flipping of an image with its labels, to a static shape."""

import dataclasses

import cv2
import numpy as np

from freqjax.data.colour import draw_jitter
from freqjax.data.geometry import Size, pad_to, scaled_crop, scaled_size
from freqjax.data.semantic.split import VOID, Example

_CROP_REDRAWS = 10


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Random scale, crop and flip to one shape, and the draw of the colour jitter.

    Attributes:
        crop_size: (height, width) of the result.
        base_size: The long and short side that an image fits at ratio 1; () for its own size.
        scale_range: Bounds of the uniform ratio.
        max_class_share: A crop is redrawn, up to ten times, until it holds two classes and none
            covers this share of its labelled pixels. 1 keeps the first crop.
        flip: Mirror half of the examples.
        colour_jitter: Draw changes of brightness, contrast, saturation and hue.
    """

    crop_size: Size
    base_size: tuple[int, ...] = ()
    scale_range: tuple[float, float] = (0.5, 2.0)
    max_class_share: float = 0.75
    flip: bool = True
    colour_jitter: bool = True

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "image", "labels", the "extent" that is not padding, and "jitter" if on."""
        ratio = rng.uniform(min(self.scale_range), max(self.scale_range))
        scaled = scaled_size(example.labels.shape, self.base_size, ratio)
        extent = min(scaled[0], self.crop_size[0]), min(scaled[1], self.crop_size[1])
        for _ in range(1 + _CROP_REDRAWS):
            top, left = rng.integers(np.subtract(scaled, extent), endpoint=True)
            labels = scaled_crop(example.labels, scaled, (top, left), extent, nearest=True)
            if extent == scaled or self._is_varied(labels):
                break
        image = scaled_crop(example.image, scaled, (top, left), extent, nearest=False)
        if self.flip and rng.random() < 0.5:
            image, labels = cv2.flip(image, 1), cv2.flip(labels, 1)
        augmented = {
            "image": pad_to(image, self.crop_size),
            "labels": pad_to(labels.astype(np.int16), self.crop_size, VOID),
            "extent": np.array(extent, np.int32),
        }
        return augmented | ({"jitter": draw_jitter(rng)} if self.colour_jitter else {})

    def _is_varied(self, labels: np.ndarray) -> bool:
        if self.max_class_share >= 1:
            return True
        classes = max(int(labels.max()), 0) + 1  # VOID wraps around to beyond them.
        counts = cv2.calcHist([labels.astype(np.uint16)], [0], None, [classes], [0, classes])
        return counts.max() < self.max_class_share * counts.sum()
