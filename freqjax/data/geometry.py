"""Scaling, cropping and padding, on the host."""

import cv2
import numpy as np
from PIL import Image

Size = tuple[int, int]


def scaled_size(size: tuple[int, ...], base_size: tuple[int, ...], ratio: float) -> Size:
    """`size` times `ratio`, after fitting it within the two sides of `base_size` if it has any."""
    if base_size:
        ratio *= min(max(base_size) / max(size), min(base_size) / min(size))
    return max(int(size[0] * ratio + 0.5), 1), max(int(size[1] * ratio + 0.5), 1)


def scaled_crop(
    array: np.ndarray, scaled: Size, corner: Size, size: Size, *, nearest: bool
) -> np.ndarray:
    """The `size` pixels from `corner` of `array` resized to `scaled`; no others are computed.

    Pixel centres lie at half integers for both methods, which keeps labels in line with images.
    """
    step_y, step_x = array.shape[0] / scaled[0], array.shape[1] / scaled[1]
    if nearest:
        rows = ((np.arange(size[0]) + corner[0] + 0.5) * step_y).astype(int)
        columns = ((np.arange(size[1]) + corner[1] + 0.5) * step_x).astype(int)
        return array.take(rows, axis=0).take(columns, axis=1)
    if size == scaled:
        return cv2.resize(array, size[::-1], interpolation=cv2.INTER_LINEAR)
    to_source = np.array(
        [
            [step_x, 0, (corner[1] + 0.5) * step_x - 0.5],
            [0, step_y, (corner[0] + 0.5) * step_y - 0.5],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        array, to_source, size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def resized_crop(image: np.ndarray, scaled: Size, corner: Size, size: Size) -> np.ndarray:
    """The `size` pixels from `corner` of `image` resized to `scaled`, with antialiasing."""
    if scaled[0] >= image.shape[0] and scaled[1] >= image.shape[1]:  # Nothing can alias.
        return scaled_crop(image, scaled, corner, size, nearest=False)
    start, stop = (
        np.multiply(at, image.shape[:2]) / scaled for at in (corner, np.add(corner, size))
    )
    box = (start[1], start[0], stop[1], stop[0])
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR, box))


def pad_to(array: np.ndarray, size: Size, value: int = 0) -> np.ndarray:
    """Pads the bottom and right of [H, W, ...]."""
    if array.shape[:2] == size:
        return array
    padded = np.full((*size, *array.shape[2:]), value, array.dtype)
    padded[: array.shape[0], : array.shape[1]] = array
    return padded
