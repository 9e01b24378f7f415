"""Image files and arrays as bands [H, W, C], and the facts that are noted about each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from freqjax.data import band_statistics, digests, intensity
from freqjax.data.decoding import decode_bands, room_to_decode
from freqjax.data.raster import check_extent
from freqjax.errors import InputError

_OPAQUE_SHARE = 0.9  # Of an alpha band's visible pixels. The rest may be soft edges.


class Facts(NamedTuple):
    """What is noted of an image when its data set is prepared.

    Attributes:
        height: Of the upright image.
        width: Of the upright image.
        levels: For 16-bit grey or RGB, the range that holds 99.8% of its values, no-data apart.
        digest: Of its decoded pixels, so it identifies the image under any name or metadata.
        dtype: "uint8", "uint16", "int16" or "float32".
        num_bands: Including any alpha.
        has_alpha: Whether the last of two or four bands looks like alpha. None if that band is
            all zeros, which could be either.
        summaries: For each band, the fields of a `band_statistics.Summary`, or None.
    """

    height: int
    width: int
    levels: tuple[int, ...] = ()
    digest: str = ""
    dtype: str = "uint8"
    num_bands: int = 3
    has_alpha: bool | None = False
    summaries: Sequence[Any] = ()


def as_bands(image: Any) -> np.ndarray:
    """A PIL image, or anything like an array [H, W] or [H, W, C], as [H, W, C].

    The result is uint8, uint16 or int16 if the image is. Booleans become 0 and 255, int8 becomes
    int16, and all other numbers become float32.
    """
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
    values = as_array(image)
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(f"has the shape {list(values.shape)}; give it as [H, W] or [H, W, C]")
    check_extent(values.shape[1], values.shape[0])
    values = np.atleast_3d(values)
    if values.dtype == bool:
        return values * np.uint8(255)
    if values.dtype.kind in "iu" and values.itemsize <= 2:
        return values.astype(
            np.int16 if values.dtype.kind == "i" else f"u{values.itemsize}", copy=False
        )
    with np.errstate(over="ignore"):  # float64's no-data value becomes infinite.
        return values.astype(np.float32, copy=False)


def as_array(value: Any) -> np.ndarray:
    """Anything like an array of real numbers, such as a PyTorch tensor or nested lists."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"is not an array ({error!s:.150}); convert it to NumPy") from error
    if array.dtype.kind == "c":
        raise InputError("holds complex numbers; give their magnitude, or each part as a band")
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"is {value!r:.60}, not an array of numbers; load it into a NumPy array")
    return array


def has_alpha(image: np.ndarray) -> bool | None:
    """`Facts.has_alpha` of [H, W, C]. Tags cannot tell: GDAL calls any fourth 8-bit band alpha."""
    if image.shape[2] not in (2, 4) or image.dtype.kind != "u":
        return False
    last = band_statistics.sample(image)[..., -1]
    if not (visible := np.count_nonzero(last)):
        return None
    top = last.max()
    return bool(top in (255, 2**16 - 1) and (last == top).sum() >= _OPAQUE_SHARE * visible)


def facts_of(image: np.ndarray) -> Facts:
    """Of a result of `as_bands`."""
    height, width, count = image.shape
    # Checkpoints identify such images by their RGB, whichever bands a model takes.
    is_picture = count <= 4 and image.dtype.kind == "u"
    identity = to_rgb(image) if is_picture else image
    return Facts(
        height,
        width,
        intensity.levels_of(identity) if is_picture and image.dtype == np.uint16 else (),
        digests.of_array(identity),
        image.dtype.name,
        count,
        has_alpha(image),
        band_statistics.summarise(image),
    )


def to_rgb(bands: np.ndarray) -> np.ndarray:
    """[H, W, C] as uint8 or uint16 [H, W, 3]. A second or fourth band is dropped, like alpha."""
    count = bands.shape[2]
    if count < 3:
        return cv2.cvtColor(np.ascontiguousarray(bands[..., 0]), cv2.COLOR_GRAY2RGB)
    return np.ascontiguousarray(bands[..., :3])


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
        return facts_of(as_bands(decode_bands(data)))


def read_image(file: Path) -> tuple[bytes, Facts] | str:
    """A file's bytes and facts, or what is wrong with it."""
    try:
        data = file.read_bytes()
        return data, examine(data)
    except InputError as error:
        return f"{file} {error}"
    except OSError as error:
        return f"{file} cannot be read ({error.strerror}); add it, or remove its entry"


def load_bands(file: Path) -> np.ndarray:
    """All of a file's bands [H, W, C], in the types of `as_bands`. An error names the file."""
    try:
        return as_bands(decode_bands(file.read_bytes()))
    except InputError as error:
        raise InputError(f"{file} {error}") from error
    except OSError as error:
        raise InputError(f"{file} cannot be read ({error.strerror})") from error


def load_image(file: Path) -> np.ndarray:
    """A file as RGB uint8 [H, W, 3], with 16 bits scaled by their whole range."""
    return intensity.to_8_bits(to_rgb(load_bands(file)))


def encode_mask(labels: np.ndarray) -> bytes:
    """Integers [H, W] from 0 to 65535 as a grey PNG of 8 bits, or of 16 if they need it."""
    narrow: Any = labels.astype(np.uint8 if labels.max() < 256 else np.uint16, copy=False)
    return cv2.imencode(".png", narrow)[1].tobytes()
