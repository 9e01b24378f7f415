import colorsys
import contextlib
import itertools

import chex
import cv2
import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from freqjax.data import colour, pipeline
from freqjax.data.geometry import scaled_crop, scaled_size
from freqjax.data.semantic.augment import Augmentation
from freqjax.data.semantic.split import VOID, Example

seeds, sides = st.integers(0, 2**16), st.integers(1, 60)
many = settings(max_examples=40)


def blocks(seed, height=40, width=56):
    """An example whose red channel is 100 times its label."""
    cells = np.random.default_rng(seed).integers(0, 3, (8, 8), np.int32)
    labels = cells.repeat(8, 0).repeat(8, 1)[:height, :width]
    return Example(str(seed), np.stack([100 * labels] * 3, -1).astype(np.uint8), labels)


def test_scaled_size_fits_the_long_and_the_short_side():
    assert scaled_size((300, 400), (2048, 512), 1.0) == (512, 683)
    assert scaled_size((4000, 500), (512, 2048), 0.5) == (1024, 128)
    assert scaled_size((30, 41), (), 1.5) == (45, 62)


@many
@given(seeds, st.tuples(sides, sides), st.tuples(sides, sides))
def test_a_scaled_crop_is_a_crop_of_the_resized_image(seed, size, scaled):
    image = np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)
    corner, extent = np.array(scaled) // 3, tuple((side + 1) // 2 for side in scaled)
    expected = cv2.resize(image, scaled[::-1])[corner[0] :, corner[1] :][: extent[0], : extent[1]]
    actual = scaled_crop(image, scaled, corner, extent, nearest=False)
    assert abs(actual.astype(int) - expected).max() <= 1


@many
@given(seeds, sides, sides)
def test_labels_stay_on_their_pixels_and_padding_is_void(seed, height, width):
    out = Augmentation((32, 48))(blocks(seed, height, width), np.random.default_rng(seed))
    assert (out["image"].shape, out["image"].dtype) == ((32, 48, 3), np.uint8)
    inside = np.zeros((32, 48), bool)
    inside[: out["extent"][0], : out["extent"][1]] = True
    np.testing.assert_array_equal(out["labels"] != VOID, inside)
    # The nearest pixel has at least a quarter of the bilinear weight.
    error = abs(out["image"][..., 0] - 100 * out["labels"])[inside]
    assert error.max() <= 151
    assert np.median(error) <= 50
    normalised = colour.normalise(out["image"][None], out["extent"][None])[0]
    np.testing.assert_array_equal(np.asarray(normalised).any(-1), inside)


def test_crops_of_one_class_are_redrawn():
    labels = np.tile(np.arange(64, dtype=np.int32) // 32, (16, 1))
    example = Example("halves", np.zeros((16, 64, 3), np.uint8), labels)

    def varied(share):
        augment = Augmentation((16, 24), scale_range=(1, 1), max_class_share=share)
        crops = [augment(example, np.random.default_rng(n))["labels"] for n in range(100)]
        return sum(0.25 < crop.mean() < 0.75 for crop in crops)

    assert varied(1.0) < 40
    assert varied(0.75) > 90


@many
@given(seeds)
def test_jitter_matches_colorsys(seed):
    rng = np.random.default_rng(seed)
    pixels = np.concatenate([rng.integers(0, 256, (20, 3)), [[0] * 3, [90] * 3, [255] * 3]])
    brightness, early, saturation, turn, late = jitter = colour.draw_jitter(rng)
    assert abs(brightness) <= 32
    assert abs(turn) <= 0.1001
    assert 1 in (early, late)
    expected = []
    for pixel in np.clip(np.clip(pixels + brightness, 0, 255) * early, 0, 255):
        h, s, v = colorsys.rgb_to_hsv(*pixel)
        expected.append(colorsys.hsv_to_rgb((h + turn) % 1, min(s * saturation, 1), v))
    actual = jax.jit(colour.apply_jitter)(pixels[None, None].astype(np.uint8), jitter[None])
    np.testing.assert_allclose(actual[0, 0], np.clip(np.array(expected) * late, 0, 255), atol=1e-2)


def take(count, augment, **options):
    stream = pipeline.training_batches([([blocks(n) for n in range(5)], augment)], **options)
    with contextlib.closing(stream):
        batches = list(itertools.islice(stream, count))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)


@given(seeds, st.integers(0, 9), st.sampled_from([1, 2, 3, 6]))
def test_the_stream_depends_only_on_seed_and_position(seed, start, batch_size):
    augment = Augmentation((16, 16))
    whole = take(4, augment, seed=seed, batch_size=4)
    part = take(6 // batch_size, augment, seed=seed, batch_size=batch_size, start=start)
    chex.assert_trees_all_equal(part, jax.tree.map(lambda x: x[start : start + 6], whole))


def test_each_epoch_has_every_example_in_a_new_order_with_new_draws():
    def name_and_draw(example, rng):
        return np.array([int(example.name), rng.random()])

    names, draws = take(4, name_and_draw, seed=0, batch_size=5).T.reshape(2, 4, 5)
    assert (np.sort(names) == np.arange(5)).all()
    assert len(np.unique(names, axis=0)) > 1
    assert len(np.unique(draws)) == 20
    assert not np.isin(take(1, name_and_draw, seed=1, batch_size=5)[:, 1], draws).any()


def test_a_host_reads_its_rows_alone():
    read = []

    def augment(example, rng):
        read.append(rng.random())
        return read[-1]

    whole = take(3, augment, seed=0, batch_size=4, start=8).reshape(3, 4)
    read.clear()
    part = take(3, augment, seed=0, batch_size=4, start=8, rows=[1, 3])
    np.testing.assert_array_equal(part, whole[:, [1, 3]].ravel())
    assert not set(whole[:, [0, 2]].ravel()) & set(read)
