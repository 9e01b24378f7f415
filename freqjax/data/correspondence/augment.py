"""Cropping, stretching, rotation and flipping of a pair, to static shapes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from freqjax.data import examples, geometry, transforms
from freqjax.data.colour import draw_jitter
from freqjax.data.correspondence.split import Example
from freqjax.data.geometry import Size, resized_crop
from freqjax.errors import InputError


def stretch(image: np.ndarray, size: Size) -> np.ndarray:
    """The whole image at `size`, whatever its own proportions."""
    return resized_crop(image, size, (0, 0), size)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Brings both images to one size.

    Attributes:
        max_keypoints: The length N to which points are padded. The task sets it.
        size: (height, width) of the images.
        crop: The most that is cut from each edge, as a share of the side. No keypoint is cut off.
        flip: Mirror half of the pairs.
        colour_jitter: Draw changes of colour, for each image its own.
        rotation: The largest angle in degrees, drawn for each image. Keypoints that leave either
            image are dropped, and a pair that would lose them all is not rotated.
        vertical_flip: Turn half of the pairs upside down.
        transform: The user's own augmentation, which comes first; see `transforms.apply`. A pair
            that it leaves without keypoints is used as it was.
    """

    max_keypoints: int = 0
    size: Size = (256, 256)
    crop: float = 0
    flip: bool = True
    colour_jitter: bool = False
    rotation: float = 0
    vertical_flip: bool = False
    transform: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        """Checks the options."""
        transforms.check_options(self.rotation, self.transform)

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "valid" [N], and for "source" and "target" the image, "_points" and "_jitter"."""
        if self.transform is not None:
            example = self._transformed(example, rng)
        if self.rotation:
            example = _rotated(example, rng.uniform(-self.rotation, self.rotation, 2))
        for axis, is_on in ((1, self.flip), (0, self.vertical_flip)):
            if is_on and rng.random() < 0.5:
                example = example.mirrored(axis)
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

    def _transformed(self, example: Example, rng: np.random.Generator) -> Example:
        pair = example.pair
        given = {
            "source": example.source,
            "target": example.target,
            "source_points": pair.points[:, :2],
            "target_points": pair.points[:, 2:],
        }
        labelled = given | ({"class": pair.category} if pair.category else {})
        result = transforms.apply(self.transform, labelled, rng)
        with transforms.checking(pair.origin):
            source, target, points = examples.pair(result)
            source = transforms.like(example.source, source, "source")
            target = transforms.like(example.target, target, "target")
            if len(points) > self.max_keypoints:
                raise InputError(
                    f"has {len(points)} keypoints, but there is room for {self.max_keypoints}; "
                    "raise data.max_keypoints"
                )
        return _with_points_inside(example, source, target, points)

    def _cropped(
        self, image: np.ndarray, points: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        sides = np.array(image.shape[1::-1])
        room = np.clip([points.min(axis=0), sides - points.max(axis=0)], 0, self.crop * sides)
        (left, top), (right, bottom) = rng.uniform(0, room).astype(int)
        return image[top : sides[1] - bottom, left : sides[0] - right], points - (left, top)


def _rotated(example: Example, angles: np.ndarray) -> Example:
    images, sides = [], []
    for image, points, degrees in zip(
        (example.source, example.target), np.hsplit(example.pair.points, 2), angles, strict=True
    ):
        matrix = geometry.rotation_matrix(degrees, image.shape)
        images.append(geometry.warp_image(image, np.linalg.inv(matrix), image.shape[:2]))
        sides.append(geometry.move_points(points, matrix))
    return _with_points_inside(example, images[0], images[1], np.hstack(sides))


def _with_points_inside(
    original: Example, source: np.ndarray, target: np.ndarray, points: np.ndarray
) -> Example:
    """The new images with the `points` [N, 4] that both show; `original` if there are none."""
    limits = (*source.shape[1::-1], *target.shape[1::-1])
    inside = points[((points >= 0) & (points <= limits)).all(axis=1)]
    if not len(inside):
        return original
    return Example(source, target, dataclasses.replace(original.pair, points=inside))
