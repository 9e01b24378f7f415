"""A mask's samples as one whole number a pixel."""

from collections.abc import Sequence

import cv2
import numpy as np

from freqjax.data.raster import Raster, strips
from freqjax.errors import InputError

MAX_LABEL = 2**16 - 1
NO_DATA = MAX_LABEL - 1  # What negative values and NaN become. It is never a class.

_FAINT = 64  # An alpha that stays below this holds class numbers.
_NOISE = 48  # Grey levels by which lossy compression may move a whole area of black or white.

Colours = Sequence[tuple[int, ...]]


def class_values(mask: Raster, colours: Colours, default: Colours = ()) -> tuple[np.ndarray, bool]:
    """A class mask as uint8 or uint16 [H, W], and whether it was read by its colours.

    `colours` is the data's colour table, and `default` stands in if the mask needs one.
    """
    if colours and not _holds_indices(mask, colours):
        return labels_by_colour(mask, colours), True
    if default and (has_colours(mask) or _is_vocs_grey(mask)):
        return labels_by_colour(mask, default), True
    return labels_of(mask), False


def has_colours(mask: Raster) -> bool:
    """Whether a lossless mask is RGB, with some pixel that is not grey."""
    values = mask.values
    if values.shape[2] not in (3, 4) or mask.is_lossy:
        return False
    return any((values[rows, :, 1:3] != values[rows, :, :1]).any() for rows in strips(values))


def labels_of(mask: Raster) -> np.ndarray:
    """uint8 or uint16 [H, W]: the grey values, a palette's indices, or a shape drawn in alpha."""
    if mask.is_lossy:
        return _black_and_white(mask.values)
    values = whole_numbers(mask.values)
    if mask.palette is not None:
        return values[..., 0]
    colours, alpha = _split_alpha(values)
    if alpha is not None and (shape := _shape_in_alpha(colours, alpha)) is not None:
        return shape
    for rows in strips(colours) if colours.shape[2] > 1 else ():
        if (colourful := (colours[rows] != colours[rows, :, :1]).any(axis=-1)).any():
            raise InputError(
                f"holds colours, such as {colours[rows][colourful][0].tolist()}; list them in "
                "colours.csv as name,r,g,b, or save class indices as a grey or palette PNG"
                + ("" if alpha is None else ". If its shape is in alpha, threshold that")
            )
    return colours[..., 0]


def labels_by_colour(mask: Raster, listed: Colours) -> np.ndarray:
    """uint8 or uint16 [H, W]: the position in `listed` of each pixel's (r, g, b)."""
    values, known = whole_numbers(mask.values), pack(np.array(listed))
    if mask.is_lossy:
        values = _black_and_white(values)[..., None]
    elif mask.is_bilevel:
        values = values * np.uint8(255)
    order: np.ndarray = np.argsort(known).astype(np.uint8 if len(known) <= 256 else np.uint16)
    labels: np.ndarray = np.empty(values.shape[:2], order.dtype)
    strays, example = 0, None
    if mask.palette is None:
        colours, alpha = _split_alpha(values)
        shift = 8 if colours.max() > 255 else 0
    else:
        is_opaque = mask.palette[:, 3].min() == 255
        colours, alpha = values[..., 0], None if is_opaque else mask.palette[:, 3][values[..., 0]]
    for rows in strips(labels):
        part: np.ndarray = colours[rows]
        rgb = part >> shift if mask.palette is None else mask.palette[:, :3].take(part, axis=0)
        rgb = np.broadcast_to(rgb, (*rgb.shape[:2], 3))
        codes = pack(rgb)
        labels[rows] = order.take(np.searchsorted(known.take(order), codes), mode="clip")
        if (unlisted := known[labels[rows]] != codes).any():
            strays, example = strays + unlisted.sum(), example or rgb[unlisted][0].tolist()
    if strays:
        raise InputError(
            f"has {strays} pixels of unlisted colours, such as {example}; "
            "list each class's colour in a table such as colours.csv, or save the mask without "
            "antialiasing"
        )
    return labels if alpha is None else _trim_by_alpha(labels, alpha)


def count_values(labels: np.ndarray) -> np.ndarray:
    """The number of pixels of each value that the type of `labels` [H, W] can hold."""
    size = np.iinfo(labels.dtype).max + 1
    counts = (np.bincount(labels[rows].ravel(), minlength=size) for rows in strips(labels))
    return sum(counts, np.zeros(size, np.int64))


def pack(rgb: np.ndarray) -> np.ndarray:
    """[..., 3] as the numbers 0xrrggbb."""
    red, green, blue = (rgb[..., n].astype(np.int32) for n in range(3))
    return red << 16 | green << 8 | blue


def whole_numbers(values: np.ndarray) -> np.ndarray:
    """Samples [H, W, C] of any type as uint8 or uint16."""
    if values.shape[2] > 4:
        raise InputError(f"has {values.shape[2]} bands; save class indices as one grey band")
    if values.dtype == np.uint8:
        return values
    is_real = values.dtype.kind in "iuf"
    if is_real and not (is_known := values >= 0).all():
        values = np.where(is_known, values, np.uint16(NO_DATA))
    if not is_real or values.max() > MAX_LABEL or (values.dtype.kind == "f" and (values % 1).any()):
        raise InputError(
            f"must hold whole numbers up to {MAX_LABEL}, but has {values.dtype} pixels such as "
            f"{values.flat[np.argmax((values > MAX_LABEL) | (values != values.round()))]}; save "
            "each pixel's class"
        )
    values = values.astype(np.uint16, copy=False)
    if values.shape[2] > 1 and not (values % np.uint16(257)).any():  # 8 bits, widened.
        return (values // np.uint16(257)).astype(np.uint8)
    return values


def _is_vocs_grey(mask: Raster) -> bool:
    """Whether a mask is RGB with only black and (128, 128, 128), the colour of VOC's class 7."""
    values = mask.values
    return values.shape[2] == 3 and values.max() == 128 and not (values % 128).any()


def _holds_indices(mask: Raster, colours: Colours) -> bool:
    """Whether a mask is grey, and no grey in it could be the colour of another class."""
    if mask.palette is not None or mask.values.shape[2] > 2 or mask.is_lossy or mask.is_bilevel:
        return False
    values = np.flatnonzero(count_values(whole_numbers(mask.values)[..., 0])).tolist()
    greys = {colour[0]: n for n, colour in enumerate(colours) if len(set(colour)) == 1}
    fits = all(value < len(colours) or value == 255 for value in values)
    return fits and all(greys.get(value, value) == value for value in (0, *values))


def _black_and_white(values: np.ndarray) -> np.ndarray:
    """Lossy samples [H, W, C] as 0 and 255 [H, W]. Refuses a mask that had other values too."""
    bands = values[..., : 3 if values.shape[2] > 2 else 1]
    low, high = bands.min(axis=-1), bands.max(axis=-1)
    # Noise lies along the edges. A third value fills an area, and may be flat over several blocks.
    is_between = (high > _NOISE) & (low < 255 - _NOISE)
    block = np.ones((9, 9), np.uint8)
    flat = np.unique(high[cv2.erode(high, block) == cv2.dilate(high, block)])
    if (
        cv2.erode(is_between.view(np.uint8), block[:3, :3], borderValue=(0,)).any()
        or (flat < 128).sum() > 1
        or 0 < high.max() < 128
    ):
        raise InputError(
            "is in a lossy format, which alters labels, and is not plain black and white; export "
            "it again from the labelling tool as PNG"
        )
    return (bands[..., bands.shape[2] // 2] > 127) * np.uint8(255)


def _split_alpha(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Grey or RGB, and the alpha if it hides anything."""
    if values.shape[2] in (1, 3):
        return values, None
    alpha = values[..., -1]
    return values[..., :-1], None if 0 < alpha.min() == alpha.max() else alpha


def _shape_in_alpha(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray | None:
    """The labels of a mask that is one grey on a transparent ground; None for any other."""
    top, white = int(alpha.max()), np.iinfo(alpha.dtype).max
    if not top:  # Nothing is drawn, unless the writer left alpha unset.
        return np.zeros_like(alpha) if colours.min() == white else None
    ink = int(colours[np.unravel_index(alpha.argmax(), alpha.shape)][0])
    is_ink = np.concatenate([(colours[rows] == ink).all(axis=-1) for rows in strips(alpha)])
    if not (is_ink.all() or (ink and (is_ink | (alpha == 0)).all())):
        return None
    if ink not in (0, white):
        return (alpha > top // 2) * alpha.dtype.type(ink)
    if top < _FAINT:
        return alpha
    return (np.arange(top + 1) * 255 // top).astype(np.uint8)[alpha]


def _trim_by_alpha(labels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Cuts one colour on a transparent ground at half of its opacity."""
    if alpha.min() == alpha.max():
        return labels
    ink, ground = labels.flat[alpha.argmax()], labels.flat[alpha.argmin()]
    if not ((labels == ink) | (alpha == 0)).all():
        return labels
    if ink == ground:
        raise InputError(
            "has one colour, and its shape only in alpha; threshold that, and save the mask "
            "opaque in the listed colours"
        )
    return np.where(alpha > alpha.max() // 2, ink, ground)
