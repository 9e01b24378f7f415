"""Scaling 16-bit images to 8 bits. An image's levels are its lowest and highest usual values."""

from collections.abc import Iterable, Sequence

import numpy as np

FULL_RANGE = (0, 2**16 - 1)
EIGHT_BITS = (0, 255)  # The range of a model that has seen no deeper image.

_TYPICAL_GREYS = 32  # Outliers are left out until the median image keeps this many grey levels.
_FEWEST_GREYS = 4
_NO_DATA = [0, 2**15 - 1, 2**15, 2**16 - 1]


def levels_of(image: np.ndarray) -> tuple[int, int]:
    """The span of 99.8% of a uint16 image's values, apart from those that mark missing data."""
    step = int((image.size / 2**20) ** 0.5) + 1
    sample = np.atleast_3d(image)[::step, ::step]
    counts = np.bincount(sample.ravel(), minlength=2**16)
    if np.count_nonzero(np.delete(counts, _NO_DATA)) > 1:
        counts[_NO_DATA] = 0
    if len(present := np.flatnonzero(counts)) > 16:
        counts[[value for value in present[[0, -1]] if _is_margin(sample == value)]] = 0
    totals = counts.cumsum()
    low, high = np.searchsorted(totals, totals[-1] * np.array([0.001, 0.999])).tolist()
    return low, high


def measure_range(images: Iterable[Sequence[int]]) -> tuple[int, int]:
    """The range for images of these levels, which are () for 8 bits.

    Up to a tenth of the images are left out, if they would flatten the others.
    """
    levels = np.array([own for own in images if own]).reshape(-1, 2)
    if (is_varied := levels[:, 0] < levels[:, 1]).any():
        levels = levels[is_varied]
    if not len(levels):
        return EIGHT_BITS
    distances = abs(levels - np.median(levels, axis=0)).max(axis=1)
    levels = levels[np.argsort(distances, kind="stable")]
    lows, highs = np.minimum.accumulate(levels[:, 0]), np.maximum.accumulate(levels[:, 1])
    spare = max(len(levels) // 10, 1) if len(levels) > 2 else 0
    ranges = [_enclosing(int(lows[-n]), int(highs[-n])) for n in range(1, spare + 2)]
    typical = np.median(levels[:, 1] - levels[:, 0])
    widest = max(typical * 256 / _TYPICAL_GREYS, 2 * (ranges[-1][1] - ranges[-1][0]))
    return next((low, high) for low, high in ranges if high - low <= widest)


def to_8_bits(image: np.ndarray, intensity_range: Sequence[int] = ()) -> np.ndarray:
    """Spreads a uint16 image's `intensity_range`, by default all of it, over 0 to 255.

    EIGHT_BITS says nothing of deeper images, so each of those is scaled by its own depth or band.
    """
    if image.dtype != np.uint16:
        return image
    low, high = intensity_range or FULL_RANGE
    if (low, high) == EIGHT_BITS and (levels := levels_of(image))[1] >= 2**9:
        bits = levels[1].bit_length()
        low, high = 0, 2 ** (bits + bits % 2) - 1  # Sensors have 10, 12, 14 or 16 bits.
        if misfit(levels, (low, high)):
            low, high = levels
    return ((np.arange(2**16) - low) * 256 // (high - low + 1)).clip(0, 255).astype(np.uint8)[image]


def misfit(levels: Sequence[int], intensity_range: Sequence[int]) -> str:
    """How a range would spoil an image of these levels, to follow its name; "" if it would not."""
    bottom, top = intensity_range or FULL_RANGE
    if not levels or (bottom, top) == EIGHT_BITS or levels[1] == 0 or levels[0] == FULL_RANGE[1]:
        return ""
    (low, high), width = levels, top - bottom + 1
    if high < bottom + width // 16:
        outcome = "black"
    elif 2 * (min(high, top) - max(low, bottom)) < high - low:
        outcome = "saturated"
    elif high - low >= _TYPICAL_GREYS and (high - low) * 256 < _FEWEST_GREYS * width:
        outcome = "flat"
    else:
        return ""
    return (
        f"has 16-bit values from {low} to {high}, so data.intensity_range={bottom},{top} would "
        f"leave it nearly {outcome}"
    )


def advice(images: Iterable[Sequence[int]]) -> str:
    """What to do about images of these levels, which do not fit a range."""
    low, high = measure_range(images)
    return (
        f"set data.intensity_range to the values that are black and white, such as {low},{high}; "
        "or if that is how it should look, set data.check_intensity=False"
    )


def _is_margin(pixels: np.ndarray) -> bool:
    """Whether the true `pixels` include a corner, or a whole row or column, as no-data does."""
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    return bool(corners.any() or pixels.all(axis=0).any() or pixels.all(axis=1).any())


def _enclosing(low: int, high: int) -> tuple[int, int]:
    """0 to the top of the bit depth in use; or (low, high) itself, if low is over half of high."""
    return (low, high) if high / 2 < low < high else (0, 2 ** max(high.bit_length(), 8) - 1)
