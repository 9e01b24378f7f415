"""16-bit images keep their contrast, or are refused."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from freqjax import runs
from freqjax.data.bands import Bands
from freqjax.data.images import scale_image
from freqjax.data.intensity import FULL_RANGE, levels_of, measure_range
from freqjax.errors import InputError
from tests import coco, folders, pairs

THERMAL = (29200, 29700)


def noise(low, high, seed=0):
    return np.random.default_rng(seed).integers(low, high + 1, (48, 48), np.uint16)


def deepen(files, change):
    for path in files:
        if "masks" not in path.parts:
            Image.fromarray(change(np.asarray(Image.open(path).convert("L"), np.uint16))).save(path)


@settings(max_examples=40)
@given(
    st.sampled_from([THERMAL, (100, 4000), (40, 900)]),
    st.sampled_from([0, 1, 9999, 32767, 65535]),
    st.integers(1, 40),
    st.integers(3, 12),
    st.sampled_from(["one strip", "every strip", "bright", "dark", "blank"]),
)
def test_missing_data_and_an_outlier_leave_the_others_their_contrast(
    band, marker, rows, count, kind
):
    images = [noise(*band, seed) for seed in range(count)]
    for image in images[: {"one strip": 1, "every strip": count}.get(kind, 0)]:
        image[:rows] = marker
    odd = {"bright": noise(50000, 65535), "dark": noise(0, 30), "blank": noise(marker, marker)}
    images[0] = odd.get(kind, images[0])
    scaled = scale_image(images[-1], measure_range(map(levels_of, images)), check=True)[rows:]
    assert len(np.unique(scaled)) > 128
    assert np.isin(scaled, (0, 255)).mean() < 0.05


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_model_of_8_bits_reads_any_depth(bits):
    expected = noise(0, 255)
    scaled = scale_image(expected << bits - 8, measure_range([(), ()]), check=True)
    np.testing.assert_array_equal(scaled, expected)


def test_a_model_of_8_bits_stretches_a_narrow_band():
    assert np.ptp(scale_image(noise(*THERMAL), measure_range([()]), check=True)) == 255


@pytest.mark.parametrize(
    ("trained", "band", "outcome"),
    [
        (FULL_RANGE, (0, 4095), "black"),
        ((), (4000, 4000), "black"),
        (FULL_RANGE, THERMAL, "flat"),
        (THERMAL, (0, 4095), "black"),
        (THERMAL, FULL_RANGE, "saturated"),
        ((0, 4095), FULL_RANGE, "saturated"),
    ],
)
def test_the_predictor_refuses_what_its_range_would_spoil(tmp_path, trained, band, outcome):
    Image.fromarray(noise(*band)).save(path := tmp_path / "a.png")
    for image, name in ((path, r"a\.png"), (np.dstack([noise(*band)] * 3), "An image")):
        with pytest.raises(InputError, match=f"{name} has 16-bit values .* nearly {outcome}"):
            Bands(intensity_range=trained).read(image)
    unchecked = Bands(intensity_range=trained, check=False)
    np.testing.assert_array_equal(
        unchecked.read(path), scale_image(np.dstack([noise(*band)] * 3), trained, check=False)
    )


@pytest.mark.parametrize("helper", [folders, coco, pairs])
def test_a_split_of_another_depth_is_not_scored(tmp_path, helper):
    deepen(helper.write_folder(tmp_path).rglob("*.png"), lambda grey: grey * 16)
    task = runs.prepare_task(helper.tiny_config({"data.path": tmp_path}))
    task.check_split("val")
    record = dataclasses.replace(task.record, bands=Bands(intensity_range=FULL_RANGE))
    with pytest.raises(InputError, match=r"(?s)such as 0,(2047|4095).*\.png has 16-bit .* black"):
        task.restore(record).check_split("val")


def test_validation_is_checked_unless_training_had_such_images(tmp_path):
    root = folders.write_folder(tmp_path)
    options = {"data.path": root, "data.intensity_range": "0,65535"}
    deepen(root.glob("images/val/*"), lambda grey: grey * 16)
    with pytest.raises(InputError, match="3 of the 3 16-bit images of val"):
        runs.prepare_task(folders.tiny_config(options))
    deepen(root.glob("images/train/*"), lambda grey: grey * 16)
    assert not runs.prepare_task(folders.tiny_config(options)).record.bands.check
