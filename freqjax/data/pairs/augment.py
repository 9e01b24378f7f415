"""Stretching and flipping of a pair, to static shapes."""

import dataclasses

import numpy as np

from freqjax.data.colour import draw_jitter
from freqjax.data.geometry import Size, resized_crop
from freqjax.data.pairs.split import Example


def stretch(image: np.ndarray, size: Size) -> np.ndarray:
    """The whole image at `size`, whatever its own proportions."""
    return resized_crop(image, size, (0, 0), size)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Brings both images to one size.

    Attributes:
        max_keypoints: The length N to which points are padded.
        size: (height, width) of the images.
        flip: Mirror half of the pairs.
        colour_jitter: Draw changes of colour, for each image its own.
    """

    max_keypoints: int
    size: Size
    flip: bool = True
    colour_jitter: bool = False

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "valid" [N], and for "source" and "target" the image, "_points" and "_jitter"."""
        if self.flip and rng.random() < 0.5:
            example = example.mirrored()
        count = len(example.pair.points)
        padded = np.pad(example.pair.points, [(0, self.max_keypoints - count), (0, 0)])
        augmented = {"valid": np.arange(self.max_keypoints) < count}
        images = {"source": example.source, "target": example.target}
        for (name, image), points in zip(images.items(), np.hsplit(padded, 2), strict=True):
            augmented[name] = stretch(image, self.size)
            scale = np.divide(self.size, image.shape[:2])[::-1]
            augmented[f"{name}_points"] = (points * scale).astype(np.float32)
            if self.colour_jitter:
                augmented[f"{name}_jitter"] = draw_jitter(rng)
        return augmented
