"""Generated pictures of shapes, for a first run with no download."""

import functools
import io

import numpy as np
from PIL import Image, ImageDraw

from freqjax.data.formats.records import Contents, Embedded, Record

PATH = "generated:shapes"
VERSION = "1"
CLASS_NAMES = ("background", "disc", "square", "triangle")
SEEDS = {"train": range(1024), "val": range(1024, 1088)}

_SIDE = 64


def scan(split: str) -> Contents:
    """The examples of "train" or "val"."""
    records = [
        Record(
            Embedded(f"{n}.png", functools.partial(_encode, n, 0)),
            Embedded(f"{n}.mask.png", functools.partial(_encode, n, 1)),
        )
        for n in SEEDS[split]
    ]
    return Contents(records, settings=VERSION, class_names=CLASS_NAMES)


@functools.lru_cache(maxsize=16)  # An image and its mask are asked for one after the other.
def _draw(seed: int) -> tuple[Image.Image, Image.Image]:
    """Up to three shapes on noise. Colours are random, so only the outline tells the class."""
    rng = np.random.default_rng(seed)
    mask = Image.new("L", (_SIDE, _SIDE))
    image = Image.new("RGB", mask.size, tuple(rng.integers(0, 90, 3)))
    for quadrant in rng.permutation(4)[: rng.integers(2, 4)]:
        label = int(rng.integers(1, len(CLASS_NAMES)))
        centre = (np.array(divmod(quadrant, 2)) + 0.5) * _SIDE / 2 + rng.uniform(-4, 4, 2)
        radius = rng.uniform(11, 16) * (0.85, 1.05, 1.15)[label - 1]
        corners, turn = (48, 4, 3)[label - 1], rng.uniform(-15, 15)
        for canvas, fill in ((image, tuple(rng.integers(110, 256, 3))), (mask, label)):
            ImageDraw.Draw(canvas).regular_polygon((*centre, radius), corners, turn, fill=fill)
    noisy = np.asarray(image) + rng.normal(0, 8, (_SIDE, _SIDE, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), mask


def _encode(seed: int, part: int) -> bytes:
    file = io.BytesIO()
    _draw(seed)[part].save(file, "PNG")
    return file.getvalue()
