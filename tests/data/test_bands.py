"""Images of any type and number of bands keep their precision, and are standardised."""

import json
import types

import cv2
import jax
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from freqjax.data import colour, digests, geometry
from freqjax.data.bands import Bands, check_bands, measure_bands
from freqjax.data.images import as_bands, facts_of
from freqjax.data.semantic.layout import find_layout
from freqjax.data.semantic.split import SemanticSplit
from freqjax.errors import InputError


def noise(count, dtype, mean=2000, std=300, seed=0):
    return np.random.default_rng(seed).normal(mean, std, (40, 48, count)).astype(dtype)


def bytes_of(count, seed=0):
    return noise(count, np.uint8, 120, 20, seed)


def split_of(*images):
    """The facts pass through JSON, as those of a prepared copy do."""
    facts = [facts_of(as_bands(image)) for image in images]
    return types.SimpleNamespace(
        facts=[own._make(json.loads(json.dumps(own))) for own in facts],
        image_files=[f"{n}.tif" for n in range(len(images))],
    )


def test_8_bit_grey_rgb_and_alpha_are_read_as_rgb():
    rgba = bytes_of(4)
    rgba[..., 3] = np.where(np.arange(48) < 9, 0, 255)
    rgba[:, 9, 3] = 128  # A soft edge.
    for images in ([bytes_of(1)], [bytes_of(3)], [rgba, rgba[..., 2:]], [bytes_of(1), rgba]):
        assert measure_bands(split_of(*images)) == Bands(intensity_range=(0, 255))
    np.testing.assert_array_equal(Bands().read(rgba), rgba[..., :3])
    np.testing.assert_array_equal(Bands().read(rgba[..., 0]), rgba[..., [0, 0, 0]])


def test_a_fourth_band_is_kept_though_some_files_look_like_alpha():
    blank, saturated = bytes_of(4), bytes_of(4)
    blank[..., 3], saturated[..., 3] = 0, 255
    data = split_of(blank, blank, blank, saturated, bytes_of(4), bytes_of(4, 1))
    np.testing.assert_array_equal(measure_bands(data).read(saturated), saturated)
    chosen = measure_bands(data, bands=(3, 2, 1))
    assert chosen.is_rgb
    for image in (saturated, saturated[..., :0:-1]):
        np.testing.assert_array_equal(chosen.read(image), saturated[..., :0:-1])
    assert data.facts[0].digest == digests.of_array(blank[..., :3])


def test_a_given_range_or_mixed_depths_scale_to_8_bits():
    deep, shallow = noise(1, np.uint16), bytes_of(3)
    for bands in (
        measure_bands(split_of(deep), intensity_range=(0, 4095)),
        measure_bands(split_of(deep, deep, shallow)),
        measure_bands(split_of(deep), others=[split_of(shallow)]),
    ):
        assert bands == Bands(intensity_range=(0, 4095))
        np.testing.assert_array_equal(bands.read(deep), deep.repeat(3, axis=2) >> 4)
    assert measure_bands(split_of(deep)).count == 1
    assert measure_bands(split_of(deep, deep, noise(3, np.uint16))).read(deep).shape[2] == 3


def test_a_range_that_spoils_a_split_is_refused_unless_it_was_given_for_such_images():
    dark, bright = noise(1, np.uint16), noise(1, np.uint16, 30000, 6000)
    bands = measure_bands(split_of(bright, bright, dark), intensity_range=(0, 65535))
    with pytest.raises(InputError, match=r"(?s)1 of the 2 16-bit .* 0,4095.*1\.tif .* black"):
        check_bands(bands, split_of(bright, dark), "val", is_held_out=False)
    assert not measure_bands(split_of(dark, dark), intensity_range=(0, 65535)).check


@settings(max_examples=40)
@given(
    st.sampled_from(
        [
            *[(np.uint16, x) for x in (0, 1, 65535)],
            *[(np.int16, x) for x in (-3000, -9999, -32768)],
            *[(np.float32, x) for x in (0, -9999, np.nan, np.inf, -3.4e38)],
        ]
    ),
    st.sampled_from([1, 2, 5]),
    st.integers(1, 32),
    st.integers(3, 6),
)
def test_missing_data_and_an_outlier_do_not_spoil_the_statistics(kind, count, rows, images):
    dtype, marker = kind
    data = [noise(count, dtype, 9000, 200, seed) for seed in range(images)]
    for image in data:
        image[:rows] = marker
    data[0] = noise(count, dtype, 25000, 1000)
    bands = measure_bands(split_of(*data))
    assert (bands.count, bands.dtype) == (count, dtype)
    np.testing.assert_allclose(bands.mean, 9000, atol=30)
    np.testing.assert_allclose(bands.std, 200, rtol=0.1)
    assert bands == measure_bands(split_of(*data[::-1]))
    assert hash(bands) == hash(Bands.from_json(json.loads(json.dumps(bands.to_json()))))
    read = bands.read(data[1])
    np.testing.assert_array_equal(read[rows:], data[1][rows:], strict=True)
    assert (read[:rows] == np.array(bands.mean, dtype)).all()


def test_a_black_background_and_a_band_of_two_values_are_data():
    image = np.zeros((40, 48, 2), np.uint16)
    image[10:20, 10:30, :1] = noise(1, np.uint16, 3000, 20)[:10, :20]
    image[:15, :, 1] = 1000
    bands = measure_bands(split_of(image))
    np.testing.assert_array_equal(bands.read(image), image)
    np.testing.assert_allclose(bands.std, image.std(axis=(0, 1)), rtol=0.01)


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_normalise_zeroes_missing_data_and_padding(dtype):
    image = noise(5, dtype)
    bands, jitter = measure_bands(split_of(image)), np.float32([[29, 1.5, 0.5, 0.1, 1]])
    expected = ((image - np.array(bands.mean)) / bands.std + 29 / 57.63) * 1.5
    image[0, 0, 1], image[1, 1] = -9999, np.nan if dtype == np.float32 else -32768
    expected[0, 0, 1] = expected[1, 1] = expected[30:] = expected[:, 20:] = 0
    with jax.numpy_rank_promotion("raise"):
        normalise = jax.jit(Bands.normalise, static_argnums=0)
        actual = normalise(bands, image[None], np.int32([[30, 20]]), jitter)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)
    shown = (128 + expected[2:30, :20, :3] * 51.2).clip(0, 255)
    np.testing.assert_allclose(bands.to_rgb(image, jitter[0])[2:30, :20], shown, atol=1.01)


def test_rgb_gets_the_whole_colour_jitter():
    images, jitter = bytes_of(3)[None], np.float32([[9, 1.2, 0.5, 0.1, 1]])
    with jax.numpy_rank_promotion("raise"):
        actual = jax.jit(Bands().normalise)(images, np.int32([[40, 48]]), jitter)
    jittered = np.asarray(jax.jit(colour.apply_jitter)(images, jitter))
    np.testing.assert_allclose(actual, (jittered - Bands().mean) / Bands().std, atol=1e-5)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (noise(4, np.uint16), "has 4 bands of uint16, but the model takes 5 bands of uint16"),
        (noise(5, np.float32), "has 5 bands of float32"),
        (noise(5, np.uint16, 30000), "has values from 29"),
        (noise(5, np.uint16, 100, 20), "has values from"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(tmp_path, image, cause):
    bands = measure_bands(split_of(noise(5, np.uint16)))
    tifffile.imwrite(tmp_path / "a.tif", image, photometric="minisblack", planarconfig="contig")
    with pytest.raises(InputError, match=rf"a\.tif {cause}"):
        bands.read(tmp_path / "a.tif")
    data = split_of(noise(5, np.uint16), image)
    with pytest.raises(InputError, match=rf"(?s)of val .*1\.tif {cause}"):
        check_bands(bands, data, "val", is_held_out=False)
    if "values" in cause:
        check_bands(bands, data, "val", is_held_out=True)
        assert measure_bands(split_of(noise(5, np.uint16)), check=False).read(image).any()


def test_options_and_arrays_that_do_not_fit_are_refused():
    for data, options, cause in [
        ([bytes_of(4), bytes_of(4), bytes_of(3)], {}, r"2\.tif has 3 bands"),
        ([bytes_of(3), bytes_of(3), bytes_of(5)], {}, r"2\.tif has 5 bands"),
        ([bytes_of(3)], {"bands": (3, 2, 1)}, "asks for band 3"),
        ([bytes_of(3)], {"bands": (-1,)}, "count the bands from 0"),
        ([noise(1, np.float32)], {"intensity_range": (0, 255)}, "Unset it"),
    ]:
        with pytest.raises(InputError, match=cause):
            measure_bands(split_of(*data), **options)
    for image, cause in [
        (bytes_of(3).transpose(2, 0, 1), "transpose it"),
        (bytes_of(3) / 255, "3 bands of float32"),
        (bytes_of(4), "4 bands of uint8"),
        (bytes_of(3)[:0], "has the shape"),
        (None, "not an array of numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            Bands().read(image)


@settings(max_examples=40)
@given(
    st.sampled_from([np.uint8, np.uint16, np.int16, np.float32]),
    st.sampled_from([1, 2, 3, 4, 6, 7, 131]),
    st.sampled_from([(17, 23), (61, 70)]),
    st.booleans(),
)
def test_resizing_keeps_each_band_at_full_precision(dtype, count, scaled, is_whole):
    image = bytes_of(count) if dtype == np.uint8 else noise(count, dtype, 20000, 2000)
    corner, size = ((0, 0), scaled) if is_whole else ((3, 5), (12, 15))
    window = np.s_[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1], :]
    planes = np.moveaxis(image, 2, 0).astype(np.float32)
    linear = np.dstack([cv2.resize(x, scaled[::-1]) for x in planes])
    smooth = np.dstack([Image.fromarray(x).resize(scaled[::-1], Image.BILINEAR) for x in planes])
    for actual, expected in [
        (geometry.scaled_crop(image, scaled, corner, size, nearest=False), linear),
        (geometry.resized_crop(image, scaled, corner, size), smooth),
    ]:
        assert (actual.dtype, actual.shape) == (dtype, (*size, count))
        assert abs(actual - expected[window]).max() <= 1


def test_a_folder_of_float_tiffs_is_read_as_it_is(tmp_path):
    image = noise(6, np.float64, 0.3, 0.05)
    image[0, 0] = -1.7e308
    for folder in ("images", "masks"):
        (tmp_path / folder / "train").mkdir(parents=True)
    planes = np.moveaxis(image, 2, 0)
    tifffile.imwrite(tmp_path / "images/train/a.tif", planes, planarconfig="separate")
    Image.new("L", (48, 40)).save(tmp_path / "masks/train/a.png")
    layout = find_layout(tmp_path, cache_dir="", keys=("", ""))
    data = SemanticSplit(tmp_path, layout.find("train"))
    data.bands = measure_bands(data)
    np.testing.assert_array_equal(data[0].image[1:], image[1:].astype(np.float32), strict=True)
    np.testing.assert_array_equal(data[0].image[0, 0], np.float32(data.bands.mean))
