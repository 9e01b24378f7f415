"""Scaling, cropping, rotation and flipping of an image with its objects, to static shapes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from freqjax.data import examples, geometry, transforms
from freqjax.data.colour import draw_jitter
from freqjax.data.geometry import Size, pad_to, resized_crop, scaled_size
from freqjax.data.instance import packing
from freqjax.data.instance.masks import Runs
from freqjax.data.instance.split import Example


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Puts an example on a canvas.

    Attributes:
        crop_size: (height, width) of the canvas. A larger image is cropped at random. For (), the
            task takes one that holds every image.
        max_instances: The length G to which objects are padded. Of more, G are drawn. The task
            sets it.
        short_sides: The short side is scaled to one of these, at random.
        long_side: Unless the long side would then pass this.
        flip: Mirror half of the examples.
        colour_jitter: Draw changes of brightness, contrast, saturation and hue.
        rotation: The largest angle, in degrees. The image keeps its size, so corners are cut off.
        vertical_flip: Turn half of the examples upside down.
        transform: The user's own augmentation, which comes first; see `transforms.apply`.
        num_classes: The classes that it returns must be below this; 0 for no such check.
    """

    crop_size: Any = ()
    max_instances: int = 0
    short_sides: tuple[int, ...] = (640, 672, 704, 736, 768, 800)
    long_side: int = 1333
    flip: bool = True
    colour_jitter: bool = False
    rotation: float = 0
    vertical_flip: bool = False
    transform: Callable[..., Any] | None = None
    num_classes: int = 0

    def __post_init__(self) -> None:
        """Checks the options."""
        transforms.check_options(self.rotation, self.transform)

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "image", its "extent", the fields of `models.Truth`, and "jitter" if on."""
        if self.transform is not None:
            example = self._transformed(example, rng)
        if self.rotation:
            example = _rotated(example, rng.uniform(-self.rotation, self.rotation))
        size, masks = example.image.shape[:2], example.masks
        scaled = scaled_size(size, (self.long_side, rng.choice(self.short_sides)), 1)
        extent = min(scaled[0], self.crop_size[0]), min(scaled[1], self.crop_size[1])
        top, left = rng.integers(np.subtract(scaled, extent), endpoint=True)
        image = resized_crop(example.image, scaled, (top, left), extent)
        frames = example.frames * np.tile(np.divide(scaled, size)[::-1], 2) - (left, top, left, top)
        boxes = _visible_bounds(frames, masks, extent)
        if self.flip and rng.random() < 0.5:
            image = geometry.flip(image, 1)
            frames[:, ::2], boxes[:, ::2] = extent[1] - frames[:, ::2], extent[1] - boxes[:, 2::-2]
        if self.vertical_flip and rng.random() < 0.5:
            image, masks = geometry.flip(image, 0), masks[:, ::-1]
            frames[:, 1::2], boxes[:, 1::2] = (
                extent[0] - frames[:, ::-2],
                extent[0] - boxes[:, ::-2],
            )
        seen = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        if len(seen) > self.max_instances:
            seen = rng.choice(seen, self.max_instances, replace=False)
        objects = {
            "boxes": boxes.astype(np.float32),
            "classes": example.classes,
            "valid": np.ones(len(boxes), bool),
            "masks": masks,
            "frames": frames.astype(np.float32),
        }
        augmented = {"image": pad_to(image, self.crop_size), "extent": np.array(extent, np.int32)}
        for name, rows in objects.items():
            augmented[name] = np.zeros((self.max_instances, *rows.shape[1:]), rows.dtype)
            augmented[name][: len(seen)] = rows[seen]
        return augmented | ({"jitter": draw_jitter(rng)} if self.colour_jitter else {})

    def _transformed(self, example: Example, rng: np.random.Generator) -> Example:
        masks = packing.unpack(example.frames, example.masks, example.image.shape[:2])
        given = {"image": example.image, "masks": masks, "classes": example.classes}
        result = transforms.apply(self.transform, given, rng)
        with transforms.checking(f"image {example.id}"):
            image, masks, classes = examples.instance(result, self.num_classes)
            image = transforms.like(example.image, image, "image")
        is_seen = masks.any(axis=(1, 2))
        runs = [Runs.of_array(masks[index]) for index in np.flatnonzero(is_seen)]
        frames, packed = packing.pack(runs, example.masks.shape[1])
        return dataclasses.replace(
            example, image=image, classes=classes[is_seen], frames=frames, masks=packed
        )


def _rotated(example: Example, degrees: float) -> Example:
    size = example.image.shape[:2]
    matrix = geometry.rotation_matrix(degrees, size)
    frames, masks = packing.warp(example.frames, example.masks, matrix, size)
    image = geometry.warp_image(example.image, np.linalg.inv(matrix), size)
    return dataclasses.replace(example, image=image, frames=frames, masks=masks)


def _visible_bounds(frames: np.ndarray, masks: np.ndarray, extent: Size) -> np.ndarray:
    """The box [G, 4] around what is left of each mask within `extent`; empty if nothing is."""
    boxes = np.clip(frames, 0, extent[::-1] * 2)
    is_cut = (abs(boxes - frames) > 1).any(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    for index in np.flatnonzero(is_cut):
        mask = np.unpackbits(masks[index], axis=-1).view(bool)
        edges = np.linspace(frames[index, :2], frames[index, 2:], len(mask) + 1)
        edges = edges.clip(0, extent[::-1])
        in_columns, in_rows = (np.diff(edges, axis=0) > 0).T
        mask = mask & in_rows[:, None] & in_columns
        xs, ys = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
        boxes[index] = edges[[xs[0], ys[0], xs[-1] + 1, ys[-1] + 1], [0, 1, 0, 1]] if len(xs) else 0
    return boxes
