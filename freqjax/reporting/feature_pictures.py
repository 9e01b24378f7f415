"""Feature maps, filters and offsets [H, W, C] as RGB uint8 pictures."""

from collections.abc import Callable

import cv2
import numpy as np
import scipy.fft

_MOST_CHANNELS = 32


def _stretched(values: np.ndarray) -> np.ndarray:
    """From the 1st to the 99th percentile of each channel, as uint8."""
    low, high = np.quantile(values, (0.01, 0.99), axis=(0, 1))
    return (255 * ((values - low) / np.maximum(high - low, 1e-12)).clip(0, 1)).astype(np.uint8)


def _heat(values: np.ndarray) -> np.ndarray:
    return cv2.applyColorMap(_stretched(values), cv2.COLORMAP_VIRIDIS)[..., ::-1].copy()


def components(features: np.ndarray) -> np.ndarray:
    """The three principal components."""
    centred = features - features.mean(axis=(0, 1))
    rows = centred.reshape(-1, features.shape[-1])
    axes = np.linalg.eigh(rows.T @ rows)[1][:, ::-1]
    return _stretched(centred @ np.resize(axes.T, (3, len(axes))).T)


def spectrum(features: np.ndarray) -> np.ndarray:
    """The log of the mean amplitude of some channels, with the lowest frequency in the middle."""
    some = features[..., :: -(-features.shape[-1] // _MOST_CHANNELS)]
    taper = np.outer(*map(np.hanning, some.shape[:2]))[..., None].astype(np.float32)
    amplitude = abs(scipy.fft.fft2(some * taper, axes=(0, 1))).mean(axis=-1)
    return _heat(np.log(scipy.fft.fftshift(amplitude) + 1e-12))


def smoothing(filters: np.ndarray) -> np.ndarray:
    """The entropy of each pixel's filter, which is bright where it averages widely."""
    return _heat(-(filters * np.log(np.maximum(filters, 1e-12))).sum(axis=-1))


def sharpening(filters: np.ndarray) -> np.ndarray:
    """The weight off the centre tap, which is bright where much is subtracted."""
    return _heat(1 - filters[..., filters.shape[-1] // 2])


def directions(offsets: np.ndarray) -> np.ndarray:
    """The first group's offsets: direction as hue, and length as saturation."""
    moves = offsets[..., 0] + 1j * offsets[..., 1]
    length, angle = abs(moves), np.angle(moves, deg=True) % 360
    share = (length / max(np.quantile(length, 0.99), 1e-12)).clip(0, 1)
    rgb = cv2.cvtColor(
        np.dstack([angle, share, np.ones_like(angle)]).astype("f"), cv2.COLOR_HSV2RGB
    )
    return (255 * rgb).astype(np.uint8)


# By title: the map that is shown, and how.
ROWS: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "fused features, principal components": ("fused", components),
    "their spectrum": ("fused", spectrum),
    "low-pass filters: bright smooths most": ("lowpass", smoothing),
    "high-pass filters: bright sharpens most": ("highpass", sharpening),
    "offsets: red right, green down, cyan left, violet up": ("offsets", directions),
}
