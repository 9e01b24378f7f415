"""Cropping, stretching and flipping of a pair, to static shapes."""

import dataclasses

import numpy as np

from freqjax.data.colour import draw_jitter
from freqjax.data.correspondence.split import Example
from freqjax.data.geometry import Size, resized_crop


def stretch(image: np.ndarray, size: Size) -> np.ndarray:
    """The whole image at `size`, whatever its own proportions."""
    return resized_crop(image, size, (0, 0), size)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Brings both images to one size.

    Attributes:
        max_keypoints: The length N to which points are padded.
        size: (height, width) of the images.
        crop: The most that is cut from each edge, as a share of the side. No keypoint is cut off.
        flip: Mirror half of the pairs.
        colour_jitter: Draw changes of colour, for each image its own.
    """

    max_keypoints: int
    size: Size
    crop: float = 0
    flip: bool = True
    colour_jitter: bool = False

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "valid" [N], and for "source" and "target" the image, "_points" and "_jitter"."""
        if self.flip and rng.random() < 0.5:
            example = example.mirrored()
        count = len(example.pair.points)
        augmented = {"valid": np.arange(self.max_keypoints) < count}
        images = {"source": example.source, "target": example.target}
        sides = np.hsplit(example.pair.points, 2)
        for (name, image), points in zip(images.items(), sides, strict=True):
            if self.crop:
                image, points = self._cropped(image, points, rng)
            augmented[name] = stretch(image, self.size)
            scale = np.divide(self.size, image.shape[:2])[::-1]
            padded = np.pad(points * scale, [(0, self.max_keypoints - count), (0, 0)])
            augmented[f"{name}_points"] = padded.astype(np.float32)
            if self.colour_jitter:
                augmented[f"{name}_jitter"] = draw_jitter(rng)
        return augmented

    def _cropped(
        self, image: np.ndarray, points: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        sides = np.array(image.shape[1::-1])
        room = np.clip([points.min(axis=0), sides - points.max(axis=0)], 0, self.crop * sides)
        (left, top), (right, bottom) = rng.uniform(0, room).astype(int)
        return image[top : sides[1] - bottom, left : sides[0] - right], points - (left, top)
