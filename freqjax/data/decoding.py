"""Encoded bytes to upright arrays. Any fault is an InputError, to follow the file's name."""

import contextlib
import io
import threading
from collections.abc import Iterator

import cv2
import numpy as np
from PIL import ExifTags, Image

from freqjax.data import tiff
from freqjax.data.raster import TOO_MANY_PIXELS, Raster, check_extent, strips, upright
from freqjax.errors import InputError

PNG = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"eXIf", b"acTL", b"fcTL", b"fdAT")
_PNG_EXIF_AS_TEXT = b"Raw profile type exif"
_PNG_DEPTH = 24  # Offset of the bits per sample.
_ARRAY = b"\x93NUMPY"
_PIXELS_IN_FLIGHT = 2**26

_room = threading.Condition()
_in_flight: list[int] = []


def decode_bands(data: bytes) -> np.ndarray:
    """An image's own bands [H, W, C], at full precision.

    Palettes and other colour models become RGB. Only a TIFF keeps its alpha, as any further band.
    """
    with _as_input_error():
        if data.startswith(tiff.SIGNATURES):
            values, palette, *_ = tiff.read(data, as_labels=False)
            return values if palette is None else palette[:, :3][values[..., 0]]
        data = _without_metadata(data)
        is_grey = _open(data).mode in ("1", "L", "LA", "I;16")
        colours = cv2.IMREAD_GRAYSCALE if is_grey else cv2.IMREAD_COLOR_RGB
        return _with_opencv(data, colours | cv2.IMREAD_ANYDEPTH)


def decode_samples(data: bytes) -> Raster:
    """A mask's samples as they are stored, with any alpha and palette."""
    with _as_input_error():
        if data.startswith(tiff.SIGNATURES):
            return tiff.read(data, as_labels=True)
        if data.startswith(_ARRAY):
            return Raster(_read_array(data))
        data = _without_metadata(data)
        image = _open(data)
        is_lossy = image.format in ("JPEG", "MPO", "AVIF") or _is_lossy_webp(data)
        if image.format == "GIF":  # Its writers renumber the palette, so only the colours count.
            image = image.convert("RGBA")
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "PNG" and data[_PNG_DEPTH] == 16 and image.mode != "I;16":
            values = _with_opencv(data, cv2.IMREAD_UNCHANGED)  # Pillow drops the low bytes.
            values[..., :3] = values[..., 2::-1]
        else:
            values = _to_array(image)
        palette = _palette(image) if image.mode == "P" else None
        return Raster(upright(values, orientation), palette, image.mode == "1", is_lossy)


@contextlib.contextmanager
def room_to_decode(data: bytes) -> Iterator[None]:
    """Waits until other threads are decoding few enough pixels. It must not be nested."""
    with _as_input_error():
        if data.startswith(tiff.SIGNATURES):
            width, height = tiff.checked_size(data)
        elif data.startswith(_ARRAY):
            width, height = len(data), 1  # It is not compressed.
        else:
            width, height = _open(_without_metadata(data)).size
    pixels = width * height
    with _room:
        _room.wait_for(lambda: not _in_flight or sum(_in_flight) + pixels <= _PIXELS_IN_FLIGHT)
        _in_flight.append(pixels)
    try:
        yield
    finally:
        with _room:
            _in_flight.remove(pixels)
            _room.notify_all()


@contextlib.contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(TOO_MANY_PIXELS) from error
    except Image.UnidentifiedImageError as error:
        raise InputError("is not an image; replace or remove it") from error
    except NotImplementedError as error:
        raise InputError(f"cannot be decoded ({error}); save it as a PNG") from error
    except Exception as error:  # Decoders raise nearly every type on damaged data.
        raise InputError(f"is damaged ({str(error).strip():.200}); replace or remove it") from error


def _open(data: bytes) -> Image.Image:
    """Checks the header. A phone's MPO is a JPEG followed by previews or depth maps."""
    image = Image.open(io.BytesIO(data))
    check_extent(*image.size)
    check_extent(*image.size, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    return image


def _read_array(data: bytes) -> np.ndarray:
    values = np.load(io.BytesIO(data), allow_pickle=False)
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf":
        raise InputError(f"holds {values.dtype} of shape {list(values.shape)}; save it as [H, W]")
    check_extent(values.shape[1], values.shape[0])
    return np.atleast_3d(values.view(np.uint8) if values.dtype == bool else values)


def _is_lossy_webp(data: bytes) -> bool:
    """Walks the chunks, since a profile or an alpha band may come before the image."""
    start = 12 if data[8:12] == b"WEBP" else len(data)
    while start < len(data) and data[start : start + 4] != b"VP8 ":
        start += 8 + (int.from_bytes(data[start + 4 : start + 8], "little") + 1) // 2 * 2
    return start < len(data)


def _without_metadata(data: bytes) -> bytes:
    """Drops a PNG's text and profiles, which Pillow refuses if large and libpng warns of."""
    if not data.startswith(PNG):
        return data
    view, start = memoryview(data), len(PNG)
    kept = [view[:start]]
    while start < len(data):
        end = start + 12 + int.from_bytes(view[start : start + 4])
        kind = data[start + 4 : start + 8]
        if kind in _PNG_CHUNKS or data.startswith(_PNG_EXIF_AS_TEXT, start + 8):
            kept.append(view[start:end])
        start = end
    return data if sum(map(len, kept)) == len(data) else b"".join(kept)


def _with_opencv(data: bytes, flags: int) -> np.ndarray:
    values = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if values is None:
        raise InputError("is damaged or is not an image; replace or remove it")
    return np.atleast_3d(values)


def _to_array(image: Image.Image) -> np.ndarray:
    """In strips, since Pillow's own conversion holds two more copies."""
    corner = np.atleast_3d(np.asarray(image.crop((0, 0, 1, 1))))
    dtype = np.uint8 if corner.dtype == bool else corner.dtype.newbyteorder("=")
    values = np.empty((image.height, image.width, corner.shape[2]), dtype)
    for rows in strips(values):
        values[rows] = np.atleast_3d(
            np.asarray(image.crop((0, rows.start, image.width, rows.stop)))
        )
    return values


def _palette(image: Image.Image) -> np.ndarray:
    image.apply_transparency()
    listed = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    return np.concatenate([listed, np.tile(np.array([0, 0, 0, 255], np.uint8), (256, 1))])[:256]
