"""Image files of every kind give their pixels, or a refusal that names the file and the cause."""

import io
import threading
import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from freqjax.data import cache, decoding
from freqjax.data.bands import Bands
from freqjax.data.decoding import decode_bands, decode_samples
from freqjax.data.images import examine, load_bands
from freqjax.data.labels import labels_by_colour, labels_of
from freqjax.errors import InputError

BANDS = np.random.default_rng(0).integers(0, 2**16, (20, 28, 5), np.uint16)
RGB = (BANDS[..., :3] >> 8).astype(np.uint8)
LABELS = RGB[..., 0] % 3
decode_image = Bands().decode


def tiff(*pages, byteorder="<", **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, byteorder=byteorder) as writer:
        for page in pages:
            values, own = page if isinstance(page, tuple) else (page, {})
            writer.write(values, metadata=None, **options | own)
    return file.getvalue()


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@settings(max_examples=60)
@given(
    st.integers(1, 4),
    st.booleans(),
    st.booleans(),
    st.sampled_from("<>"),
    st.sampled_from([None, "lzw", "deflate", "packbits", "zstd"]),
    st.sampled_from([None, (16, 16)]),
    st.sampled_from(["unassalpha", "assocalpha", "unspecified"]),
    st.booleans(),
)
def test_a_tiff_gives_its_bands_however_they_are_stored(
    count, is_deep, is_planar, byteorder, compression, tile, extra, is_tagged_rgb
):
    bands = BANDS[..., :count] if is_deep else BANDS[..., :count].astype(np.uint8)
    colours = 3 if is_tagged_rgb and count > 2 else 1
    data = tiff(
        (np.moveaxis(bands, 2, 0) if is_planar else bands).squeeze(),
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig=None if count == 1 else "separate" if is_planar else "contig",
        extrasamples=[extra] * (count - colours),
        byteorder=byteorder,
        compression=compression,
        tile=tile,
    )
    np.testing.assert_array_equal(decode_bands(data), bands, strict=True)
    rgb = bands[..., [0, 1, 2] if count > 2 else [0, 0, 0]]
    np.testing.assert_array_equal(decode_image(data), rgb >> 8 * is_deep)


@pytest.mark.parametrize(
    ("mode", "compression", "tolerance"),
    [
        ("P", "tiff_lzw", 0),
        ("1", "group4", 0),
        ("1", None, 0),
        ("CMYK", None, 1),
        ("YCbCr", None, 2),
        ("YCbCr", "jpeg", 12),
        ("RGB", "jpeg", 12),
        ("L", "jpeg", 12),
    ],
)
def test_a_tiffs_colour_model_becomes_rgb(mode, compression, tolerance):
    image = Image.fromarray(RGB[:2, :2]).resize((64, 48), Image.Resampling.BILINEAR).convert(mode)
    decoded = decode_image(saved(image, "TIFF", compression=compression))
    assert abs(decoded - np.asarray(image.convert("RGB"), int)).max() <= tolerance


def test_inverted_and_packed_samples():
    grey = RGB[..., 0]
    for data, expected in [
        (tiff(~grey, photometric="miniswhite"), grey),
        (tiff(~BANDS[..., 0], photometric="miniswhite"), grey),
        (tiff(grey < 99, photometric="miniswhite"), (grey >= 99) * 255),
        (tiff(grey >> 4, bitspersample=4), (grey >> 4) * 17),
        (tiff(BANDS[..., 0] >> 4, bitspersample=12), grey),
    ]:
        np.testing.assert_array_equal(decode_image(data)[..., 1], expected)


@pytest.mark.parametrize("kind", ["TIFF", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_and_masks_are_turned_alike(kind, orientation):
    image = Image.fromarray(RGB[..., 0])
    image.getexif()[0x0112] = orientation
    data, expected = saved(image, kind, exif=image.getexif()), ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(decode_image(data)[..., 0], expected)
    np.testing.assert_array_equal(labels_of(decode_samples(data)), expected)


def test_overviews_thumbnails_and_previews_are_no_stack():
    half, flagged = RGB[::2, ::2], {"subfiletype": 1}
    no_data = np.ones(RGB.shape[:2], bool), {"subfiletype": 4, "photometric": "mask"}
    for pages in [
        (RGB, (half, flagged), no_data),
        (RGB, half, half[::2, ::2]),
        ((half, flagged), RGB),
        ((RGB, {"subifds": 1}), (half, flagged)),
    ]:
        np.testing.assert_array_equal(decode_image(tiff(*pages)), RGB)
    photo = Image.fromarray(RGB)
    phone = saved(photo, "MPO", save_all=True, append_images=[photo.rotate(180)])
    np.testing.assert_array_equal(decode_image(phone), decode_image(saved(photo, "JPEG")))


def imagej(**options):
    file = io.BytesIO()
    tifffile.imwrite(file, np.moveaxis(RGB, 2, 0), imagej=True, metadata={"axes": "CYX"}, **options)
    return file.getvalue()


def animation(kind):
    first, *rest = (Image.fromarray(RGB[..., n]) for n in range(3))
    return saved(first, kind, save_all=True, append_images=rest)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        *((animation(kind), "is a stack of 3 pages") for kind in ("TIFF", "GIF", "WEBP", "PNG")),
        (imagej(), "is a stack of 3 pages"),
        (imagej(truncate=True), "is a stack of 3 pages"),
        (tiff(RGB, RGB[2:]), "is a stack of 2 pages"),
        (tiff(LABELS.astype(np.complex64)), "holds complex"),
        (tiff(np.zeros((1, 20000), np.uint8))[:400], "is 20000x1, over"),
        (tiff(RGB, compression="jpeg")[:-40], "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, data, cause):
    (tmp_path / "a.tif").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.tif {cause}"):
        load_bands(tmp_path / "a.tif")


@settings(max_examples=150)
@given(st.sampled_from(["TIFF", "PNG", "BMP"]), st.integers(4, 160), st.integers(0, 255))
def test_damage_raises_nothing_but_an_input_error(kind, position, byte):
    sound = saved(Image.fromarray(LABELS), kind)
    for data in (sound[:position], sound[:position] + bytes([byte]) + sound[position + 1 :]):
        for read in (examine, decode_samples):
            try:
                read(data)
            except InputError:
                continue


def test_large_or_odd_metadata_is_passed_over_in_silence(capfd, caplog):
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "edit " * 2**21, zip=True)
    png = saved(Image.fromarray(LABELS), "PNG", pnginfo=text, icc_profile=bytes(2**21))
    for data in (png, tiff(LABELS, extratags=[(42113, "s", 0, "none", True)])):
        np.testing.assert_array_equal(decode_image(data)[..., 0], LABELS)
        np.testing.assert_array_equal(labels_of(decode_samples(data)), LABELS)
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_masks_keep_their_numbers_in_any_storage():
    deep = np.dstack([LABELS] * 3).astype(np.uint16)
    for data in [
        tiff(LABELS.astype(np.int32), byteorder=">", compression="lzw"),
        tiff(LABELS, bitspersample=4),
        tiff(LABELS, colormap=BANDS.ravel()[:768].reshape(3, 256)),
        tiff(np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig="separate"),
        cv2.imencode(".png", deep)[1].tobytes(),
        cv2.imencode(".png", deep * 257)[1].tobytes(),
    ]:
        np.testing.assert_array_equal(labels_of(decode_samples(data)), LABELS)


def test_a_colour_mask_takes_a_few_bytes_a_pixel():
    mask = Image.new("RGB", (4000, 3000))
    mask.paste("red", (0, 0, 1000, 3000))
    data = saved(mask, "PNG", compress_level=1)
    tracemalloc.start()
    labels = labels_by_colour(decode_samples(data), [(255, 0, 0), (0, 0, 0)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labels.mean(), peak < 7 * labels.size) == (0.75, True)


def test_threads_share_a_budget_of_pixels(monkeypatch):
    monkeypatch.setattr(decoding, "_PIXELS_IN_FLIGHT", 2 * LABELS.size)
    data, inside = tiff(LABELS), set()

    def work(index):
        with decoding.room_to_decode(data):
            inside.add(index)
            threading.Event().wait(0.005)
            company = len(inside)
            inside.remove(index)
        return index, company

    order, company = zip(*cache.in_threads(work, range(30)), strict=True)
    assert (order, max(company) <= 2) == (tuple(range(30)), True)
