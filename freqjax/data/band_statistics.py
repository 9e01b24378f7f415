"""The mean and spread of each band, measured so that missing data and outliers do not count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LARGEST = 1e30  # GDAL and netCDF mark missing floats with numbers beyond this.

_NO_DATA = (0, 2**15 - 1, 2**15, 2**16 - 1, -999, -9999, -99999, 1 - 2**15, -(2**15))
_SAMPLE_SIDE = 96
_TAIL = 0.001  # The share of values at each end that is clipped, as hot pixels would dominate.
_OUTLIER_SPREADS = 5
_NO_DATA_SPREADS = 6


class Summary(NamedTuple):
    """The values of one band of one image, apart from missing data.

    Attributes:
        mean: Their mean.
        std: Their standard deviation.
        low: The value that 0.1% of them lie below.
        high: The value that 0.1% of them lie above.
        border: The value of a no-data strip along an edge of the image, if it has one.
    """

    mean: float
    std: float
    low: float
    high: float
    border: float | None = None


def sample(image: np.ndarray) -> np.ndarray:
    """An even grid of the pixels of [H, W, C], which includes the four edges."""
    rows, columns = (
        np.linspace(0, side - 1, min(side, _SAMPLE_SIDE)).astype(int) for side in image.shape[:2]
    )
    return image.take(rows, axis=0).take(columns, axis=1)


def summarise(image: np.ndarray) -> tuple[Summary | None, ...]:
    """One summary for each band of [H, W, C]; None for a band that holds only missing data."""
    return tuple(map(_summarise_band, np.moveaxis(sample(image), 2, 0)))


def pool(
    summaries: Sequence[Summary | None], dtype: np.dtype
) -> tuple[float, float, tuple[float, ...]]:
    """One band's mean, standard deviation and no-data values, from its summary in each image."""
    present = [summary for summary in summaries if summary]
    if not present:
        return 0.0, 1.0, ()
    # Sorted, so that the sums do not depend on the order of the images.
    rows = np.array(sorted(summary[:4] for summary in present))
    means, stds, lows, highs = rows[~_outliers(rows[:, 0], rows[:, 1])].T
    mean = float(means.mean())
    std = _rounded(np.sqrt(np.mean(stds**2 + (means - mean) ** 2))) or abs(_rounded(mean)) or 1.0
    # Integer images store the mean in place of missing data, so it must be a whole number.
    mean = _rounded(mean) if dtype.kind == "f" else float(round(mean))
    if dtype == np.uint8:
        return mean, std, ()
    # A marker near the band's own values may be a measurement, and does no harm if it is not.
    below = mean - max(_NO_DATA_SPREADS * std, 2 * (mean - lows.min()))
    above = mean + max(_NO_DATA_SPREADS * std, 2 * (highs.max() - mean))
    markers = {*_NO_DATA, *(summary.border for summary in present if summary.border is not None)}
    least, most = (-LARGEST, LARGEST) if dtype.kind == "f" else _limits(dtype)
    far = (float(x) for x in markers if least <= x <= most and not below <= x <= above)
    return mean, std, tuple(sorted(far))


def _summarise_band(band: np.ndarray) -> Summary | None:
    values = np.sort(band, axis=None, kind="stable" if band.itemsize == 1 else None).astype(float)
    values = values[abs(values) < LARGEST]  # This drops NaN too.
    if not len(values):
        return None
    # Zero is a common measurement in floats and in 8 bits, so there it must form a strip.
    usual = _NO_DATA if band.itemsize == 2 and not _is_background(band, 0) else _NO_DATA[1:]
    markers = [value for value in usual if values[0] <= value <= values[-1]]
    if values[0] == values[-1] and values[0] in _NO_DATA:
        return None
    border = next((float(x) for x in values[[0, -1]] if _is_strip(band, x)), None)
    rest = values[~np.isin(values, markers if border is None else [*markers, border])]
    if len(rest) and (rest[0] < rest[-1] or (values[0] < 0 and values[0] in _NO_DATA)):
        values = rest
    else:  # A band of two values, such as a mask, needs both.
        border = None
    tail = int(_TAIL * len(values))
    if values[tail] < values[-1 - tail]:
        values = values.clip(values[tail], values[-1 - tail])
    mean, std, low, high = map(_rounded, (values.mean(), values.std(), values[0], values[-1]))
    return Summary(mean, std, low, high, border)


def _is_strip(band: np.ndarray, value: float) -> bool:
    """Whether `value` fills a whole edge of [H, W], or for zero a corner, as missing data does."""
    edges = band[0], band[-1], band[:, 0], band[:, -1]
    is_found = any((edge == value).all() or (value == 0 and 0 in edge[[0, -1]]) for edge in edges)
    return is_found and not _is_background(band, value)


def _is_background(band: np.ndarray, value: float) -> bool:
    """Whether `value` surrounds smaller objects, like the black around cells in a microscope."""
    corners = band[[0, 0, -1, -1], [0, -1, 0, -1]]
    return bool((corners == value).sum() >= 3 and 0.5 < (band == value).mean() < 1)


def _outliers(means: np.ndarray, stds: np.ndarray) -> np.ndarray:
    """Which images lie far from the median image. At most a tenth do, or one of a few."""
    offsets = abs(means - np.median(means))
    spread = max(np.median(stds), 1.5 * np.median(offsets))
    distances = np.hypot(offsets, stds)
    most = max(len(means) // 10, 1) if len(means) > 2 and spread else 0
    is_outlier = np.zeros(len(means), bool)
    is_outlier[np.argsort(-distances, kind="stable")[:most]] = True
    return is_outlier & (distances > _OUTLIER_SPREADS * spread)


def _limits(dtype: np.dtype) -> tuple[float, float]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _rounded(value: float) -> float:
    """To about float32's precision, which keeps the stored text short."""
    return float(f"{value:.7g}")
