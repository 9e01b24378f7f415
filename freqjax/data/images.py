"""Image files as the RGB that models take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from freqjax.data import digests, intensity
from freqjax.data.decoding import decode_bands, room_to_decode
from freqjax.errors import InputError


class Facts(NamedTuple):
    """What is noted of an image when its data set is prepared.

    Attributes:
        height: Of the upright image.
        width: Of the upright image.
        levels: For 16 bits, the range within which 99.8% of its values lie, no-data apart.
        digest: Of its decoded pixels, so it identifies the image under any name or metadata.
    """

    height: int
    width: int
    levels: tuple[int, ...] = ()
    digest: str = ""


def to_rgb(bands: np.ndarray) -> np.ndarray:
    """[H, W, C] as uint8 or uint16 [H, W, 3]. A second or fourth band is dropped, like alpha."""
    count = bands.shape[2]
    if not 1 <= count <= 4:
        raise InputError(f"has {count} bands; save one of them as grey, or three as RGB")
    if bands.dtype not in (np.uint8, np.uint16):
        raise InputError(f"holds {bands.dtype} pixels; save it with 8 or 16 unsigned bits")
    if count < 3:
        return cv2.cvtColor(np.ascontiguousarray(bands[..., 0]), cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(bands[..., :3])


def decode_image(data: bytes, intensity_range: Sequence[int] = ()) -> np.ndarray:
    """RGB uint8 [H, W, 3]."""
    return intensity.to_8_bits(to_rgb(decode_bands(data)), intensity_range)


def scale_image(image: np.ndarray, intensity_range: Sequence[int], *, check: bool) -> np.ndarray:
    """RGB as uint8. With `check`, an image that the range would spoil is refused."""
    if check and image.dtype == np.uint16:
        levels = intensity.levels_of(image)
        if problem := intensity.misfit(levels, intensity_range):
            raise InputError(f"{problem}; {intensity.advice([levels])}")
    return intensity.to_8_bits(image, intensity_range)


def examine(data: bytes) -> Facts:
    """Checks an encoded image."""
    with room_to_decode(data):
        image = to_rgb(decode_bands(data))
        levels = intensity.levels_of(image) if image.dtype == np.uint16 else ()
        return Facts(image.shape[0], image.shape[1], levels, digests.of_array(image))


def read_image(file: Path) -> tuple[bytes, Facts] | str:
    """A file's bytes and facts, or what is wrong with it."""
    try:
        data = file.read_bytes()
        return data, examine(data)
    except InputError as error:
        return f"{file} {error}"
    except OSError as error:
        return f"{file} cannot be read ({error.strerror}); add it, or remove its entry"


def load_image(
    file: Path, intensity_range: Sequence[int] = (), *, check: bool = False
) -> np.ndarray:
    """A file as RGB uint8 [H, W, 3], by way of `scale_image`. An error names it."""
    try:
        return scale_image(to_rgb(decode_bands(file.read_bytes())), intensity_range, check=check)
    except InputError as error:
        raise InputError(f"{file} {error}") from error
    except OSError as error:
        raise InputError(f"{file} cannot be read ({error.strerror})") from error


def encode_mask(labels: np.ndarray) -> bytes:
    """Integers [H, W] from 0 to 65535 as a grey PNG of 8 bits, or of 16 if they need it."""
    narrow: Any = labels.astype(np.uint8 if labels.max() < 256 else np.uint16, copy=False)
    return cv2.imencode(".png", narrow)[1].tobytes()
