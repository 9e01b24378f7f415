"""What the readers of every file format have in common."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from freqjax.errors import InputError

MAX_SIDE = 2**14
TOO_MANY_PIXELS = "has over 178 million pixels; cut it into tiles"

_MAX_PIXELS = 178_956_970  # Pillow's limit.
_STRIP_PIXELS = 2**20


class Raster(NamedTuple):
    """An upright file's samples.

    Attributes:
        values: [H, W, C].
        palette: If `values` are indices, each one's uint8 (r, g, b, alpha), as [N, 4].
        is_bilevel: Whether `values` have one bit, so that 1 is white.
        is_lossy: Whether the file's compression may have changed `values`.
    """

    values: np.ndarray
    palette: np.ndarray | None = None
    is_bilevel: bool = False
    is_lossy: bool = False


def check_extent(width: int, height: int, pages: int = 1) -> None:
    """Refuses too large an image, and a stack or an animation."""
    if max(width, height) > MAX_SIDE:
        raise InputError(f"is {width}x{height}, over {MAX_SIDE} a side; cut it into tiles")
    if width * height > _MAX_PIXELS:
        raise InputError(TOO_MANY_PIXELS)
    if pages > 1:
        raise InputError(
            f"is a stack of {pages} pages (frames, slices or channels); save each page as a file "
            "of its own, or its channels as the bands of one TIFF page"
        )


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """A view of [H, W, C], turned as an EXIF or TIFF orientation tag asks."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return values[::rows, ::columns]


def strips(values: np.ndarray) -> Iterator[slice]:
    """Runs of rows of about a million pixels, which keep temporary arrays small."""
    step = max(_STRIP_PIXELS // values.shape[1], 1)
    return (slice(top, min(top + step, len(values))) for top in range(0, len(values), step))
