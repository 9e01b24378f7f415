"""Encoded bytes to arrays. Images and masks are both turned upright by their EXIF tag."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from freqjax.data import digests
from freqjax.errors import InputError

MAX_SIDE = 2**14
FULL_RANGE = (0, 2**16 - 1)


class Facts(NamedTuple):
    """What is noted of an image when its data set is prepared.

    Attributes:
        height: Of the upright image.
        width: Of the upright image.
        levels: For 16 bits, the range within which 99.8% of its values lie.
        digest: Of its decoded pixels, so it identifies the image under any name or metadata.
    """

    height: int
    width: int
    levels: tuple[int, ...] = ()
    digest: str = ""


def _decode(data: bytes) -> np.ndarray:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags) if data else None
    if image is None:
        raise InputError("is damaged or is not an image; replace or remove it")
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"holds {image.dtype} pixels; save it with 8 or 16 unsigned bits")
    return image


def decode_image(data: bytes, intensity_range: Sequence[int] = ()) -> np.ndarray:
    """RGB uint8 [H, W, 3]."""
    return to_8_bits(_decode(data), intensity_range)


def to_8_bits(image: np.ndarray, intensity_range: Sequence[int] = ()) -> np.ndarray:
    """Spreads a uint16 image's `intensity_range`, by default all of it, over 0 to 255."""
    if image.dtype != np.uint16:
        return image
    low, high = intensity_range or FULL_RANGE
    return ((np.arange(2**16) - low) * 256 // (high - low + 1)).clip(0, 255).astype(np.uint8)[image]


def measure_range(images: Iterable[Facts]) -> tuple[int, int]:
    """From 0 to the top of the bit depth that 16-bit images use; or a narrow band, as it is."""
    levels = np.array([facts.levels for facts in images if facts.levels])
    if not levels.size:
        return FULL_RANGE
    low, high = int(levels.min()), int(levels.max())
    return (low, high) if high / 2 < low < high else (0, 2 ** max(high.bit_length(), 8) - 1)


def examine(data: bytes) -> Facts:
    """Checks an encoded image."""
    check_header(data)
    image = _decode(data)
    facts = Facts(image.shape[0], image.shape[1], digest=digests.of_array(image))
    if image.dtype == np.uint8:
        return facts
    sample = image.reshape(-1, 3)[:: image.size // 2**20 + 1]
    low, high = np.quantile(sample, (0.001, 0.999)).round().astype(int).tolist()
    return facts._replace(levels=(low, high))


def read_image(file: Path) -> tuple[bytes, Facts] | str:
    """A file's bytes and facts, or what is wrong with it."""
    try:
        data = file.read_bytes()
        return data, examine(data)
    except InputError as error:
        return f"{file} {error}"
    except OSError as error:
        return f"{file} cannot be read ({error.strerror}); add it, or remove its entry"


def load_image(file: Path, intensity_range: Sequence[int] = ()) -> np.ndarray:
    """A file as RGB uint8 [H, W, 3]. An error names it."""
    try:
        data = file.read_bytes()
        check_header(data)
        return decode_image(data, intensity_range)
    except InputError as error:
        raise InputError(f"{file} {error}") from error
    except OSError as error:
        raise InputError(f"{file} cannot be read ({error.strerror})") from error


def decode_mask(data: bytes) -> np.ndarray:
    """Integers [H, W]: the grey values, or a palette image's indices."""
    mask = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    if mask.ndim == 3:
        channels = mask[..., :3] if mask.shape[-1] > 2 else mask[..., :1]  # Without alpha.
        if (colourful := (channels != mask[..., :1]).any(axis=-1)).any():
            raise InputError(
                f"holds colours, such as {channels[colourful][0].tolist()}; list them in "
                "colours.csv as name,r,g,b, or save class indices as a grey or palette PNG"
            )
        mask = mask[..., 0]
    return mask.astype(np.uint8 if mask.dtype == bool else mask.dtype.newbyteorder("="), copy=False)


def decode_colour_mask(data: bytes, colours: Sequence[tuple[int, ...]]) -> np.ndarray:
    """Integers [H, W]: the position in `colours` of each pixel's (r, g, b)."""
    rgb = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))
    weights = np.array([2**16, 2**8, 1], np.int32)
    codes, known = rgb @ weights, np.array(colours, np.int32) @ weights
    order = np.argsort(known)
    labels = order[np.searchsorted(known[order], codes).clip(max=len(known) - 1)]
    if (strays := known[labels] != codes).any():
        raise InputError(
            f"has {strays.sum()} pixels of unlisted colours, such as {rgb[strays][0].tolist()}; "
            "add them to the colour table, or save the mask without antialiasing"
        )
    return labels.astype(np.uint16)


def encode_mask(labels: np.ndarray) -> bytes:
    """Integers [H, W] from 0 to 65535 as a grey PNG of 8 bits, or of 16 if they need it."""
    narrow: Any = labels.astype(np.uint8 if labels.max() < 256 else np.uint16)
    return cv2.imencode(".png", narrow)[1].tobytes()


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
