"""Reads a TIFF's one image, with tifffile."""

import contextlib
import contextvars
import io
import logging
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from freqjax.data.raster import Raster, check_extent, upright
from freqjax.errors import InputError

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_MAX_BYTES = 2**31  # Of decoded samples.
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)

# tifffile logs each odd tag. This drops only the records of this module's own calls.
_reading = contextvars.ContextVar("reading", default=False)
logging.getLogger("tifffile").addFilter(lambda record: not _reading.get())


def checked_size(data: bytes) -> tuple[int, int]:
    """The stored width and height, without decoding."""
    with _main_page(data) as page:
        return page.imagewidth, page.imagelength


def read(data: bytes, *, as_labels: bool) -> Raster:
    """Grey, RGB or a palette's indices, then any further bands.

    Samples of 1 to 15 bits are scaled up to 8 or 16, unless they are read `as_labels`.
    """
    with _main_page(data) as page:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [planes, H, W, samples]
        values = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        values = upright(values, page.tags.valueof("Orientation", 1))
        values = values.view(np.uint8) if values.dtype == bool else values
        if page.photometric == PHOTOMETRIC.PALETTE:
            return Raster(values, _palette(page.colormap))
        is_lossy = page.compression in _JPEG
        if page.photometric not in _PLAIN:
            return Raster(_as_rgb(values, page), is_lossy=is_lossy)
        if values.dtype.kind != "u" or isinstance(page.bitspersample, tuple):
            return Raster(values)  # tifffile has scaled samples of unequal widths.
        bits = page.bitspersample
        is_inverted = page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE
        if is_inverted and not (as_labels and bits > 8):
            values[..., 0] = 2**bits - 1 - values[..., 0]
        if as_labels or bits == 8 or bits >= 16:
            return Raster(values, is_bilevel=bits == 1, is_lossy=is_lossy)
        return Raster(values * (255 // (2**bits - 1)) if bits < 8 else values << 16 - bits)


@contextlib.contextmanager
def _main_page(data: bytes) -> Iterator[Any]:
    """The largest page, once the header has passed every check."""
    token = _reading.set(True)
    try:
        with tifffile.TiffFile(io.BytesIO(data), is_ome=False) as file:  # OME spans files.
            tops: list[Any] = [page.aspage() for page in file.pages]
            pages = [page for top in tops for page in (top, *(top.pages or ()))]
            if not pages:
                raise InputError("is damaged (it has no page); replace or remove it")
            main = max(pages, key=lambda p: (not p.is_mask, p.imagewidth * p.imagelength))
            others = sum(page is not main and not _is_accessory(page, main) for page in pages)
            series = file.series[0]  # ImageJ and MetaMorph may list only a stack's first page.
            count = max(1 + others, main.imagedepth, series.size // series.keyframe.size)
            check_extent(main.imagewidth, main.imagelength, count)
            if main.nbytes > _MAX_BYTES:
                raise InputError(f"has {main.samplesperpixel} bands, over 2 GB; cut it into tiles")
            if max(map(sum, zip(main.dataoffsets, main.databytecounts, strict=True))) > len(data):
                raise InputError("is damaged (its end is missing); replace or remove it")
            yield main
    finally:
        _reading.reset(token)


def _is_accessory(page: Any, main: Any) -> bool:
    """Whether it is a no-data mask, an overview or a thumbnail. Not every writer flags those."""
    height, width = main.imagelength, main.imagewidth
    is_small = 2 * page.imagelength <= height + 1 and 2 * page.imagewidth <= width + 1
    is_similar = abs(page.imagelength * width - page.imagewidth * height) <= height + width
    return bool(page.is_mask or page.is_reduced or (is_small and is_similar))


def _palette(colormap: np.ndarray) -> np.ndarray:
    """Some writers store 8-bit colours where TIFF asks for 16."""
    colours = colormap.T >> (8 if colormap.max() > 255 else 0)
    return np.pad(colours.astype(np.uint8), [(0, 0), (0, 1)], constant_values=255)


def _as_rgb(values: np.ndarray, page: Any) -> np.ndarray:
    """Converts CMYK, YCbCr and Lab."""
    model, bands, is_bytes = page.photometric, values.shape[2], values.dtype == np.uint8
    if model == PHOTOMETRIC.SEPARATED and bands >= 4 and values.dtype in (np.uint8, np.uint16):
        scale, white = 1 / np.iinfo(values.dtype).max, ~values[..., 3]
        return np.dstack([cv2.multiply(~values[..., n], white, scale=scale) for n in range(3)])
    if model == PHOTOMETRIC.YCBCR:
        if bands == 1 or (page.compression in _JPEG and bands == 3 and page.planarconfig == 1):
            return values  # The JPEG decoder has converted it.
        return cv2.cvtColor(values[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    if model == PHOTOMETRIC.CIELAB and bands >= 3 and is_bytes:
        return cv2.cvtColor(values[..., :3] ^ np.array([0, 128, 128], np.uint8), cv2.COLOR_Lab2RGB)
    raise InputError(
        f"holds {bands} bands of {values.dtype} in the colour model "
        f"{getattr(model, 'name', model)}; save it as grey or RGB"
    )
