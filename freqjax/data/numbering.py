"""A mask's samples as the numbers of objects."""

import numpy as np

from freqjax.data.labels import MAX_LABEL, NO_DATA, has_colours, labels_of, pack, whole_numbers
from freqjax.data.raster import Raster
from freqjax.data.softness import SOFT, examine_greys
from freqjax.errors import InputError

BORDER = 255  # PASCAL VOC's value for the void around objects.
BORDER_COLOUR = (224, 224, 192)

_FEW_SLIVERS = 8


def numbers_of(mask: Raster, *, may_be_soft: bool = False) -> np.ndarray:
    """Integers [H, W], with 0 for the background.

    Colours, and values over 65535, are numbered anew in their order. Black is then 0, and only
    VOC's border colour becomes `BORDER`.
    """
    if has_colours(mask):
        return _by_colour(whole_numbers(mask.values), may_be_soft)
    if mask.values.shape[2] == 1 and np.nanmax(mask.values) > MAX_LABEL:
        return _renumber(np.fmax(mask.values[..., 0], 0))
    numbers = labels_of(mask)
    if numbers.dtype != np.uint8 and mask.values.dtype.kind != "u":
        numbers[numbers == NO_DATA] = 0
    return numbers if may_be_soft else check_sharp(numbers, mask.palette)


def check_sharp(labels: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    """Returns `labels` [H, W], unless they are black and white with antialiased edges."""
    greys = examine_greys(labels, palette)
    if greys.soft and not greys.classes:
        raise InputError(SOFT)
    return labels


def _by_colour(values: np.ndarray, may_be_soft: bool) -> np.ndarray:
    codes = pack(values >> 8 if values.max() > 255 else values)
    if values.shape[2] == 4 and values[..., 3].any():
        codes[values[..., 3] == 0] = 0
    if may_be_soft:
        return values[..., :3].max(axis=-1) * (codes > 0)
    is_border = codes == pack(np.array(BORDER_COLOUR))
    numbers = _renumber(np.where(is_border, 0, codes))
    # The blended colours of an antialiased edge make many objects that are one pixel thick.
    corner = numbers[:-1, :-1]
    solid = np.unique(corner[(corner == numbers[1:, :-1]) & (corner == numbers[:-1, 1:])])
    if numbers.max() > 2 * len(solid) + _FEW_SLIVERS:
        raise InputError(SOFT)
    numbers[is_border] = BORDER
    return numbers


def _renumber(values: np.ndarray) -> np.ndarray:
    ranks = np.searchsorted(np.union1d(values, [0]), values).astype(np.int32)
    return ranks + (ranks >= BORDER)
