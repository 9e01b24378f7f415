"""Tells the greys of antialiased edges from classes. A class fills regions; an edge does not."""

from typing import NamedTuple

import numpy as np

from freqjax.data.labels import count_values, pack
from freqjax.data.raster import strips
from freqjax.errors import InputError

SOFT = "has soft (antialiased) edges; threshold it, so that each pixel holds just its class"

_NEAR = 16  # Grey levels that count as black, or as white.


class Greys(NamedTuple):
    """What a mask's values from 1 to 254 are.

    Attributes:
        soft: Whether the mask is mostly one shade on black, with other greys along the edges.
        classes: Whether some are classes, which a threshold would lose.
    """

    soft: bool = False
    classes: bool = False


def examine_greys(labels: np.ndarray, palette: np.ndarray | None = None) -> Greys:
    """Refuses soft edges in a palette or in 16 bits, where values are not the greys of 8 bits."""
    if palette is None and labels.max() <= 255:
        return _examine(labels.astype(np.uint8, copy=False))
    if palette is None:
        shown = (labels >> 8).astype(np.uint8)
    else:
        used = palette[count_values(labels)[: len(palette)] > 0]
        if len(set(pack(used).tolist())) == 1:
            shown = palette[:, 3][labels]
        elif (used[:, :3] == used[:, :1]).all():
            shown = (palette[:, 0] * (palette[:, 3] / 255)).astype(np.uint8)[labels]
        else:
            return Greys(classes=True)
        if np.array_equal(shown, labels):
            return _examine(shown)
    if _examine(shown) == Greys(soft=True, classes=False):
        raise InputError(SOFT)
    return Greys(classes=bool(labels.max()))


def _examine(grey: np.ndarray) -> Greys:
    counts, inner = count_values(grey), np.zeros(256, np.int64)
    if not counts[1:255].any():
        return Greys()
    for rows in strips(grey):
        part = grey[rows.start : rows.stop + 1]
        corner = part[:-1, :-1]
        inner += np.bincount(
            corner[(corner == part[1:, :-1]) & (corner == part[:-1, 1:])], minlength=256
        )
    fills = 2 * inner > counts
    edges = (counts > 0) & ~fills
    has_classes = bool(fills[1:255].any() or not counts[_NEAR:].any())
    is_black_and_white = 3 * counts[_NEAR:-_NEAR].sum() <= 2 * grey.size
    has_ramp = edges[160:255].sum() >= 3 or (
        counts[255] and edges[127:255].any() and edges[1:255].sum() < _NEAR and not has_classes
    )
    *_, top = np.flatnonzero(counts)
    is_grey_ink = top < 255 and fills[top] and not fills[1:top].any() and edges.sum() >= _NEAR
    return Greys(bool((is_black_and_white and has_ramp) or is_grey_ink), has_classes)
