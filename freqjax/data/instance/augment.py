"""Scaling, cropping and flipping of an image with its objects, to static shapes."""

import dataclasses

import cv2
import numpy as np

from freqjax.data.colour import draw_jitter
from freqjax.data.geometry import Size, pad_to, resized_crop, scaled_size
from freqjax.data.instance.split import Example


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Puts an example on a canvas.

    Attributes:
        canvas: (height, width) of the result. A larger image is cropped at random.
        max_instances: The length G to which objects are padded. Of more, G are drawn.
        short_sides: The short side is scaled to one of these, at random.
        long_side: Unless the long side would then pass this.
        flip: Mirror half of the examples.
        colour_jitter: Draw changes of brightness, contrast, saturation and hue.
    """

    canvas: Size
    max_instances: int
    short_sides: tuple[int, ...]
    long_side: int
    flip: bool = True
    colour_jitter: bool = False

    def __call__(self, example: Example, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Returns "image", its "extent", the fields of `models.Truth`, and "jitter" if on."""
        size = example.image.shape[:2]
        scaled = scaled_size(size, (self.long_side, rng.choice(self.short_sides)), 1)
        extent = min(scaled[0], self.canvas[0]), min(scaled[1], self.canvas[1])
        top, left = rng.integers(np.subtract(scaled, extent), endpoint=True)
        image = resized_crop(example.image, scaled, (top, left), extent)
        frames = example.frames * np.tile(np.divide(scaled, size)[::-1], 2) - (left, top, left, top)
        boxes = _visible_bounds(frames, example.masks, extent)
        if self.flip and rng.random() < 0.5:
            image = cv2.flip(image, 1)
            frames[:, ::2], boxes[:, ::2] = extent[1] - frames[:, ::2], extent[1] - boxes[:, 2::-2]
        seen = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        if len(seen) > self.max_instances:
            seen = rng.choice(seen, self.max_instances, replace=False)
        objects = {
            "boxes": boxes.astype(np.float32),
            "classes": example.classes,
            "valid": np.ones(len(boxes), bool),
            "masks": example.masks,
            "frames": frames.astype(np.float32),
        }
        augmented = {"image": pad_to(image, self.canvas), "extent": np.array(extent, np.int32)}
        for name, rows in objects.items():
            augmented[name] = np.zeros((self.max_instances, *rows.shape[1:]), rows.dtype)
            augmented[name][: len(seen)] = rows[seen]
        return augmented | ({"jitter": draw_jitter(rng)} if self.colour_jitter else {})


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
