"""Scaling, cropping, rotation and padding on the host, for any type and number of bands."""

from collections.abc import Callable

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
        return _in_groups(
            lambda x: cv2.resize(x, size[::-1], interpolation=cv2.INTER_LINEAR), array
        )
    to_source = np.array(
        [
            [step_x, 0, (corner[1] + 0.5) * step_x - 0.5],
            [0, step_y, (corner[0] + 0.5) * step_y - 0.5],
        ]
    )
    return _warp_linearly(array, to_source, size)


def resized_crop(image: np.ndarray, scaled: Size, corner: Size, size: Size) -> np.ndarray:
    """The `size` pixels from `corner` of `image` resized to `scaled`, with antialiasing."""
    if scaled[0] >= image.shape[0] and scaled[1] >= image.shape[1]:  # Nothing can alias.
        return scaled_crop(image, scaled, corner, size, nearest=False)
    start, stop = (
        np.multiply(at, image.shape[:2]) / scaled for at in (corner, np.add(corner, size))
    )
    box = (start[1], start[0], stop[1], stop[0])

    def resize(values: np.ndarray) -> np.ndarray:
        return np.asarray(
            Image.fromarray(values).resize(size[::-1], Image.Resampling.BILINEAR, box)
        )

    if image.dtype == np.uint8 and image.shape[2:] in ((), (3,)):
        return resize(image)
    bands = np.moveaxis(np.atleast_3d(image), 2, 0)  # Pillow takes one band of floats at a time.
    resized = np.dstack([resize(band.astype(np.float32)) for band in bands])
    return _as_type(resized, image.dtype).reshape(*size, *image.shape[2:])


def crop_matrix(original: tuple[int, ...], scaled: Size, corner: Size) -> np.ndarray:
    """The matrix [3, 3] that takes (x, y, 1) in a crop of the `scaled` image to the original."""
    step_y, step_x = original[0] / scaled[0], original[1] / scaled[1]
    return np.array([[step_x, 0, corner[1] * step_x], [0, step_y, corner[0] * step_y], [0, 0, 1]])


def rotation_matrix(degrees: float, size: tuple[int, ...]) -> np.ndarray:
    """The matrix [3, 3] that turns (x, y, 1) clockwise about the centre of an image of `size`."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    y, x = size[0] / 2, size[1] / 2
    return np.array(
        [[cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y], [0, 0, 1]]
    )


def move_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Applies a matrix [3, 3] to (x, y) [N, 2]. Pixel centres lie at half integers."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def warp_image(image: np.ndarray, to_source: np.ndarray, size: Size) -> np.ndarray:
    """Reads [H, W, C] bilinearly where the matrix `to_source` takes each of `size` pixels.

    Outside the image stands its mean colour, which is an ordinary value in any range of values.
    """
    warped = _warp_linearly(image, between_indices(to_source), size)
    is_outside = warp_labels(np.zeros(image.shape[:2], np.uint8), to_source, size, 1).view(bool)
    step = max(min(image.shape[:2]) // 32, 1)
    warped[is_outside] = _as_type(image[::step, ::step].mean(axis=(0, 1), dtype=float), image.dtype)
    return warped


def warp_labels(labels: np.ndarray, to_source: np.ndarray, size: Size, outside: int) -> np.ndarray:
    """As `warp_image`, but reads the nearest of integers [H, W], or the value `outside`."""
    values = labels if labels.dtype == np.uint8 else labels.astype(np.float32)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(
        values, between_indices(to_source), size[::-1], flags=flags, borderValue=(outside,)
    )
    return warped.astype(labels.dtype, copy=False)


def flip(array: np.ndarray, axis: int) -> np.ndarray:
    """A copy of [H, W, ...] that is reversed along axis 0 (top to bottom) or 1 (left to right)."""
    if array.shape[2:] in ((), (3,)) and array.itemsize <= 4:
        return cv2.flip(array, axis)  # Several times as fast as NumPy.
    return np.flip(array, axis).copy()


def pad_to(array: np.ndarray, size: Size, value: int = 0) -> np.ndarray:
    """Pads the bottom and right of [H, W, ...]."""
    if array.shape[:2] == size:
        return array
    padded = np.full((*size, *array.shape[2:]), value, array.dtype)
    padded[: array.shape[0], : array.shape[1]] = array
    return padded


def between_indices(matrix: np.ndarray) -> np.ndarray:
    """A matrix [3, 3] as OpenCV's [2, 3], for which pixel centres lie at whole numbers."""
    return np.column_stack([matrix[:2, :2], matrix[:2] @ (0.5, 0.5, 1) - 0.5])


def _warp_linearly(image: np.ndarray, to_source: np.ndarray, size: Size) -> np.ndarray:
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
    return _in_groups(
        lambda x: cv2.warpAffine(x, to_source, size[::-1], flags=flags, borderMode=border), image
    )


def _in_groups(function: Callable[[np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
    """Applies an OpenCV function to groups of 4, 3 or 1 bands.

    OpenCV refuses many bands, and for other groups or for int16 it rounds positions to 1/32 pixel.
    """
    if image.dtype == np.int16:
        return _as_type(_in_groups(function, image.astype(np.float32)), image.dtype)
    if image.shape[2:] in ((), (3,), (4,)):
        return function(image)
    count = image.shape[2]
    cuts = [*range(4, count, 4), *([count - 1] if count % 4 == 2 else [])]
    groups = np.split(image, cuts, axis=2)
    return np.dstack([function(np.ascontiguousarray(group)) for group in groups])


def _as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype, copy=False)
