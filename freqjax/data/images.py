"""Encoded bytes to arrays. Images and masks are both turned upright by their EXIF tag."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from freqjax.errors import InputError

MAX_SIDE = 2**14


def decode_image(data: bytes) -> np.ndarray:
    """RGB uint8 [H, W, 3]."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if image is None:
        raise InputError("is damaged or is not an image; replace or remove it")
    return image


def read_image(file: Path) -> tuple[bytes, tuple[int, int]] | str:
    """A file's bytes and upright (height, width), or what is wrong with it."""
    data = file.read_bytes()
    try:
        check_header(data)
        return data, decode_image(data).shape[:2]
    except InputError as error:
        return f"{file} {error}"


def decode_mask(data: bytes) -> np.ndarray:
    """Integers [H, W]: the grey values, or a palette image's indices."""
    mask = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    if mask.ndim == 3:
        channels = mask[..., :3] if mask.shape[-1] > 2 else mask[..., :1]  # Without alpha.
        if (channels != mask[..., :1]).any():
            raise InputError("holds colours; save class indices as a grey or palette PNG")
        mask = mask[..., 0]
    return mask.astype(np.uint8 if mask.dtype == bool else mask.dtype.newbyteorder("="), copy=False)


def check_header(data: bytes) -> None:
    """Refuses a file that is no image, or too large a one, without decoding it."""
    try:
        size = Image.open(io.BytesIO(data)).size
    except Image.DecompressionBombError as error:
        raise InputError("has over 178 million pixels; cut it into tiles") from error
    except OSError as error:
        raise InputError("is not an image; replace or remove it") from error
    if max(size) > MAX_SIDE:
        raise InputError(f"is {size[0]}x{size[1]}, over {MAX_SIDE} a side; cut it into tiles")
