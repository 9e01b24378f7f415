"""Generated pictures of shapes, for a first run with no download."""

import functools
import io

import numpy as np
from PIL import Image, ImageDraw

from freqjax.data.semantic.source import ImageAndMask

PATH = "generated:shapes"
VERSION = "1"
CLASS_NAMES = ("background", "disc", "square", "triangle")
SEEDS = {"train": range(1024), "val": range(1024, 1088)}

_SIDE = 64


def pairs(split: str) -> list[ImageAndMask]:
    """The examples of "train" or "val"."""
    return [
        ImageAndMask(f"{n}.png", f"{n}.mask.png", functools.partial(_draw, n)) for n in SEEDS[split]
    ]


def _draw(seed: int) -> tuple[bytes, bytes]:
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
    return _png(Image.fromarray(noisy.clip(0, 255).astype(np.uint8))), _png(mask)


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
