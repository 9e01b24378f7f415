"""Polygons, run lengths, and the targets that are made from them."""

import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freqjax import ops
from freqjax.data.instance.masks import Polygons, decode_rle, encode_window, parse_mask
from tests.checks import InstanceVector

TARGETS = InstanceVector("mask_targets")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def polygons_of(vector):
    parts = np.split(vector["poly_xy"].astype(float), np.cumsum(vector["poly_len"])[:-1])
    owners = vector["poly_instance"]
    return [
        Polygons([parts[i] for i in np.flatnonzero(owners == n)], (640, 640))
        for n in range(len(vector["boxes"]))
    ]


def reference_rle(mask):
    rle = pycocotools.mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


@pytest.mark.parametrize("side", TARGETS.config["sizes"])
def test_crops_match_the_authors(side):
    for n, (polygons, box) in enumerate(zip(polygons_of(TARGETS), TARGETS["boxes"], strict=True)):
        np.testing.assert_array_equal(polygons.crop(box, side), TARGETS[f"polygon_K{side}"][n])
        bitmap = TARGETS["bitmasks"][n]
        soft = ops.roi_align(
            bitmap[None, ..., None] * 1.0, box[None, None], output_size=side, spatial_scale=1
        )
        differs = (
            parse_mask(reference_rle(bitmap), (640, 640)).crop(box, side)
            != TARGETS[f"bitmask_K{side}"][n]
        )
        assert (abs(soft[0, 0, ..., 0][differs] - 0.5) < 1e-4).all()


@pytest.mark.parametrize(
    ("name", "key", "side"),
    [
        ("mask_targets", "polygon_K128", 128),
        ("mask_targets", "polygon_K28", 28),
        ("head_loss", "target_masks", 128),
    ],
)
def test_targets_from_stored_crops_are_close_to_the_authors(name, key, side):
    vector = InstanceVector(name)
    frames = np.array([polygons.bounds() for polygons in polygons_of(vector)])

    def targets(stored):
        crops = [
            p.crop(frame, stored) for p, frame in zip(polygons_of(vector), frames, strict=True)
        ]
        return ops.reframe_masks(np.array(crops), frames, vector["boxes"], size=side)

    # Fine crops meet the limit that the vectors set for a rasteriser other than COCO's.
    assert np.mean(targets(512) != vector[key]) < 0.002 * 128 / side
    # The default crops do not. They are off by a twentieth of the starting loss, 3.7.
    errors = abs(ops.dct_encode(targets(128)) - ops.dct_encode(vector[key]))
    assert 0.007 * errors.sum(axis=-1).mean() < 0.2


@settings(max_examples=150)
@given(
    st.integers(0, 9999), st.integers(1, 40), st.integers(1, 40), st.sampled_from([0, 0.02, 0.5, 1])
)
def test_run_lengths_agree_with_pycocotools(seed, height, width, density):
    rng, mask = np.random.default_rng(seed), np.zeros((height, width), bool)
    (top, bottom), (left, right) = (
        np.sort(rng.integers(-9, n + 9, 2).clip(0, n)) for n in mask.shape
    )
    window = mask[top:bottom, left:right]
    window[:] = rng.random(window.shape) < density
    rle = encode_window(window, (top, left), mask.shape)
    assert rle == reference_rle(mask)
    np.testing.assert_array_equal(decode_rle(rle), mask)
    runs = parse_mask(rle, mask.shape)
    assert parse_mask(rle | {"counts": runs.counts.tolist()}, mask.shape).rle() == rle
    x, y, w, h = pycocotools.mask.toBbox(rle)
    assert runs.bounds().tolist() == [x, y, x + w, y + h]
    if height == width:
        np.testing.assert_array_equal(runs.crop(np.array([0, 0, width, height]), width), mask)


@settings(max_examples=100)
@given(st.integers(0, 9999))
def test_polygons_are_drawn_as_pycocotools_draws_them(seed):
    rng = np.random.default_rng(seed)
    parts = [
        rng.uniform(-20, 90, 2 * rng.integers(3, 9)).round(seed % 3).tolist() for _ in range(2)
    ]
    expected = pycocotools.mask.merge(pycocotools.mask.frPyObjects(parts, 50, 70))
    assert parse_mask(parts, (50, 70)).rle()["counts"] == expected["counts"].decode()
