"""Rotation, vertical flips and users' own augmentations keep labels on their pixels."""

import concurrent.futures
import time
import types

import chex
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freqjax.data.bands import measure_bands
from freqjax.data.correspondence import augment as pair_augment
from freqjax.data.correspondence.arrays import PairArrays
from freqjax.data.instance import augment as instance_augment
from freqjax.data.instance import packing
from freqjax.data.instance.arrays import InstanceArrays
from freqjax.data.semantic import augment as semantic_augment
from freqjax.data.semantic.arrays import SemanticArrays
from freqjax.data.semantic.split import VOID
from freqjax.errors import InputError

SIZE = (40, 56)
Y, X = np.indices(SIZE) + 0.5
MASKS = np.stack([(abs(X - 20) < 12) & (abs(Y - 14) < 6), (X > 36) & (Y > 20) & (X - Y > 14)])
LABELS = np.where(Y < 4, 255, MASKS[0] + 2 * MASKS[1])
# Each pixel holds its own position, a one, and whether each mask covers it.
IMAGE = np.dstack([X, Y, np.ones(SIZE), *MASKS]).astype(np.float32)
POINTS = np.array([[2.0, 3], [28, 17], [40.5, 30], [54, 38]])
seeds, many = st.integers(0, 2**16), settings(max_examples=25)


def first(data):
    data.bands = measure_bands(data)
    return data[0]


SEMANTIC = first(SemanticArrays([{"image": IMAGE, "labels": LABELS}], name="train"))
OBJECTS = {"image": IMAGE, "masks": MASKS, "classes": [0, 1]}
INSTANCE = first(InstanceArrays([OBJECTS], name="train", class_names=("a", "b")))
SIDES = {"source": IMAGE, "target": IMAGE, "source_points": POINTS, "target_points": POINTS[::-1]}
PAIR = first(PairArrays([SIDES], name="train"))


def semantic(seed, **options):
    augment = semantic_augment.Augmentation((48, 48), num_classes=3, **options)
    return augment(SEMANTIC, np.random.default_rng(seed))


def instance(seed, **options):
    augment = instance_augment.Augmentation((40, 56), 3, (40,), 99, num_classes=2, **options)
    return augment(INSTANCE, np.random.default_rng(seed))


def pair(seed, **options):
    return pair_augment.Augmentation(4, SIZE, **options)(PAIR, np.random.default_rng(seed))


@many
@given(seeds, st.sampled_from([0, 30, 180]))
def test_labels_follow_rotation_and_flips(seed, rotation):
    out = semantic(seed, rotation=rotation, vertical_flip=True)
    x, y = out["image"][..., 0], out["image"][..., 1]
    is_clear = (abs(x % 1 - 0.5) < 0.45) & (abs(y % 1 - 0.5) < 0.45) & (out["labels"] != VOID)
    assert is_clear.sum() > 100
    expected = LABELS[y.astype(int), x.astype(int)]
    np.testing.assert_array_equal(out["labels"][is_clear], expected[is_clear])


def test_rotation_fills_the_corners_with_void_and_the_mean_colour():
    out = semantic(1, rotation=180, scale_range=(0.5, 0.5))
    is_filled = (out["image"] == IMAGE.mean(axis=(0, 1), dtype=float).astype(np.float32)).all(-1)
    assert is_filled.sum() > 50
    assert (out["labels"][is_filled] == VOID).all()


@many
@given(seeds, st.sampled_from([0, 30, 180]))
def test_masks_and_boxes_follow_rotation_and_flips(seed, rotation):
    out = instance(seed, rotation=rotation, vertical_flip=True)
    assert out["valid"].any()
    fields = (out[key][out["valid"]] for key in ("frames", "boxes", "masks", "classes"))
    for frame, box, bits, label in zip(*fields, strict=True):
        if frame[0] > frame[2]:  # A mirrored mask has its frame reversed.
            frame, bits = frame[[2, 1, 0, 3]], np.packbits(np.unpackbits(bits, -1)[:, ::-1], -1)
        mask, shown = packing.unpack(frame[None], bits[None], SIZE)[0], out["image"][..., 3 + label]
        is_at_edge = out["image"][..., 0] > SIZE[1] - 0.51  # There the image repeats its pixels.
        assert mask[(shown > 0.8) & ~is_at_edge].all()
        assert (shown[mask] > 0.2).mean() > 0.98
        tight = X[mask].min() - 0.5, Y[mask].min() - 0.5, X[mask].max() + 0.5, Y[mask].max() + 0.5
        np.testing.assert_allclose(box, tight, atol=2)


@many
@given(seeds, st.sampled_from([0, 30, 180]))
def test_keypoints_follow_rotation_and_flips_or_are_dropped(seed, rotation):
    out = pair(seed, rotation=rotation, vertical_flip=True)
    moved = np.hstack([out[f"{name}_points"][out["valid"]] for name in ("source", "target")])
    assert len(moved) == 4 or rotation
    assert ((moved >= 0) & (moved <= SIZE[::-1] * 2)).all()
    origins = []
    for name, points in zip(("source", "target"), np.hsplit(moved, 2), strict=True):
        # Near its centre, the image tells the affine map back to the original positions.
        near = np.s_[15:25, 23:33]
        positions = np.dstack([X, Y, np.ones(SIZE)])[near].reshape(-1, 3)
        back = np.linalg.lstsq(positions, out[name][near][..., :2].reshape(-1, 2))[0]
        origins.append(points @ back[:2] + back[2])
    errors = abs(np.hstack(origins)[:, None] - PAIR.pair.points).max(axis=2)
    assert errors.min(axis=1).max() < 0.1


def upside_down(example, rng):
    """Changes its arrays in place."""
    for key, value in example.items():
        if key.endswith("points"):
            value[:, 1] = SIZE[0] - value[:, 1]
        elif key != "classes":
            value[:] = np.flip(value, axis=int(key == "masks"))
    return example


@pytest.mark.parametrize("run", [semantic, instance, pair])
def test_a_transform_works_on_copies_and_loses_nothing(run):
    expected = run(0)
    twice = run(0, transform=lambda x, rng: upside_down(upside_down(x, rng), rng))
    chex.assert_trees_all_equal(twice, expected)
    once = run(0, transform=upside_down)
    key = "source" if run is pair else "image"
    assert not np.array_equal(once[key], expected[key])
    chex.assert_trees_all_equal(run(0), expected)


@pytest.mark.parametrize(("ignore_label", "dtype"), [(255, np.uint8), (-100, np.int32)])
def test_a_transform_sees_and_may_use_the_ignored_value(ignore_label, dtype):
    def hide(example, rng):
        assert (example["labels"][0, 0], example["labels"].dtype) == (ignore_label, dtype)
        example["labels"][example["labels"] == 1] = ignore_label
        return example

    out = semantic(0, transform=hide, ignore_label=ignore_label, scale_range=(0.5, 0.5))
    assert np.unique(out["labels"]).tolist() == [VOID, 0, 2]


@pytest.mark.parametrize(
    ("run", "change", "cause"),
    [
        (semantic, lambda x: None, "is of type NoneType; return a dict"),
        (semantic, lambda x: x | {"labels": x["labels"] + 1}, 'the value 3 in "labels"'),
        (semantic, lambda x: x | {"image": x["image"][1:]}, "at one size"),
        (semantic, lambda x: x | {"image": x["image"][..., :3]}, "keep the bands"),
        (instance, lambda x: x | {"classes": x["classes"] + 1}, 'the value 2 in "classes"'),
        (instance, lambda x: x | {"image": x["image"].astype(np.uint8)}, "bands of uint8"),
        (pair, lambda x: x | {"source_points": POINTS[1:]}, "give both as"),
    ],
)
def test_a_bad_result_is_refused(run, change, cause):
    with pytest.raises(InputError, match=f"The augmentation's result for .*{cause}"):
        run(0, transform=lambda example, rng: change(example))


class Compose:
    """Albumentations' interface. It cuts a random number of columns from the left."""

    def __init__(self):
        options = types.SimpleNamespace(format="xy", label_fields=None)
        self.processors = {"keypoints": types.SimpleNamespace(params=options)}

    def add_targets(self, targets):
        raise NotImplementedError

    def set_random_seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *, image, **targets):
        assert 0 <= image.min() <= image.max() <= 1  # It would clip other floats.
        time.sleep(0.001)  # Another thread could seed it meanwhile.
        cut = self.rng.integers(3, 20)
        points = targets.pop("keypoints", np.zeros((0, 3))) - (cut, 0, 0)
        result = {key: value[..., cut:] for key, value in targets.items()}
        return result | {"image": image[:, cut:], "keypoints": points[points[:, 0] >= 0]}


@pytest.mark.parametrize("run", [semantic, instance, pair])
def test_an_albumentations_pipeline_is_reproducible_in_threads(run):
    pipeline = Compose()
    expected = [run(seed, transform=pipeline) for seed in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda seed: run(seed, transform=pipeline), range(8)))
    chex.assert_trees_all_equal(actual, expected)


def test_keypoints_stay_paired_when_albumentations_drops_some():
    out = pair(0, transform=Compose(), flip=False)
    assert out["valid"].tolist() == [True, True, False, False]
    np.testing.assert_array_equal(out["source_points"][:2, 1], POINTS[1:3, 1])
    np.testing.assert_array_equal(out["target_points"][:2, 1], POINTS[2:0:-1, 1])
    x, y = out["source_points"][0].astype(int)
    np.testing.assert_allclose(out["source"][y, x, :3], (*POINTS[1], 1), atol=1)
    without_keypoints = Compose()
    without_keypoints.processors = {}
    with pytest.raises(InputError, match="keypoint_params"):
        pair(0, transform=without_keypoints)
