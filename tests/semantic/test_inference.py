import functools
import math
import tracemalloc

import cv2
import flax.linen as nn
import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from freqjax import engine
from freqjax.config.tasks import without_data
from freqjax.tasks.semantic.stitching import Stitcher
from freqjax.tasks.semantic.views import Axis, Tiling, padded_side
from tests.checks import normal
from tests.folders import tiny_config
from tests.reopen import around

TRACED = []


class Probe(nn.Module):
    """Logits at stride 8 that, like GroupNorm's output, depend on the whole padded tile."""

    @nn.compact
    def __call__(self, images, *, train):
        TRACED.append(images.shape)
        pooled = nn.avg_pool(images, (8, 8), (8, 8))
        return {"logits": pooled - 3 * pooled.mean((1, 2), keepdims=True)}


def predictor(**options):
    config = tiny_config({f"eval.{key}": value for key, value in options.items()})
    return around(Probe(), config).predictor({}, engine.make_mesh())


def images(count, largest):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, (*rng.integers(1, largest, 2), 3), np.uint8) for _ in range(count)]


@given(st.integers(1, 3000), st.integers(1, 600), st.integers(1, 600))
@settings(max_examples=100)
def test_windows_follow_the_authors_rule(length, window, stride):
    count = math.ceil(max(length - window, 0) / stride) + 1
    expected = [max(min(i * stride + window, length) - window, 0) for i in range(count)]
    assert Axis(length, length, window, stride).starts == expected


def test_padded_sides_are_few_and_tight():
    sides = {length: padded_side(length) for length in range(1, 4097)}
    assert len(set(sides.values())) == 20
    assert all(length <= side < max(length + 64, 1.25 * length) for length, side in sides.items())


@given(
    st.tuples(st.integers(1, 200), st.integers(1, 200)),
    st.sampled_from([(), (32, 48)]),
    st.sampled_from([(1.0,), (0.5, 1.25)]),
    st.booleans(),
)
@settings(max_examples=30)
def test_stitching_equals_the_step_by_step_protocol(size, window, scales, flip):
    views = Tiling((), scales, flip, window, window and (21, 30)).views(size)
    logits, total = [], 0
    for number, view in enumerate(views):
        y, x = view.vertical, view.horizontal
        corners = [(top, left) for top in y.starts for left in x.starts]
        logits.append(list(normal(number, len(corners), y.side // 8, x.side // 8, 3)))
        canvas, count = np.zeros((y.length, x.length, 3)), np.zeros((y.length, x.length, 1))
        for (top, left), tile in zip(corners, logits[-1], strict=True):
            region = np.s_[top : top + y.side, left : left + x.side]
            canvas[region] += cv2.resize(tile, (x.side, y.side))[: y.extent, : x.extent]
            count[region] += 1
        probabilities = scipy.special.softmax(cv2.resize(canvas / count, size[::-1]), axis=-1)
        total = total + (probabilities[:, ::-1] if x.flipped else probabilities)
    stitcher = Stitcher(views)
    ends = [stitcher.add(view, tile) for view, tiles in enumerate(logits) for tile in tiles]
    assert ends == [False] * (len(ends) - 1) + [True]
    chosen = np.take_along_axis(total, stitcher.result[..., None], -1)[..., 0]
    np.testing.assert_allclose(chosen, total.max(-1), atol=1e-4)
    soft = Stitcher(views, probabilities=3)
    for view, tiles in enumerate(logits):
        for tile in tiles:
            soft.add(view, tile)
    np.testing.assert_allclose(soft.result, total / len(views), atol=1e-4)


@pytest.mark.parametrize("mode", ["whole", "slide"])
def test_labels_land_on_their_pixels(mode):
    class Colours(nn.Module):
        def __call__(self, images, *, train):
            return {"logits": images}

    labels = np.random.default_rng(0).integers(0, 3, (4, 6)).repeat(20, 0).repeat(20, 1)[:75, :110]
    config = tiny_config({"eval.mode": mode, "eval.flip": True, "eval.scales": "1,2"})
    predict = around(Colours(), config).predictor({}, engine.make_mesh())
    np.testing.assert_array_equal(predict(255 * np.eye(3, dtype=np.uint8)[labels]), labels)


@pytest.mark.parametrize("mode", ["whole", "slide"])
def test_a_prediction_does_not_depend_on_its_batch_mates(mode):
    make = functools.partial(predictor, mode=mode, flip=True, scales="0.75,1")
    batch = images(9, 100)
    for image, together in zip(batch, make(batch_size=8)(batch), strict=True):
        assert together.shape == image.shape[:2]
        np.testing.assert_array_equal(together, make(batch_size=1)(image))


@pytest.mark.parametrize(("mode", "most"), [("whole", 4), ("slide", 1)])
def test_many_sizes_cause_few_compilations(mode, most):
    jax.clear_caches()
    TRACED.clear()
    assert len(predictor(mode=mode)(images(60, 128))) == 60
    assert 1 <= len(TRACED) <= most


def test_a_very_large_image_is_cut_into_windows_unless_told_otherwise():
    def sides(protocol, size):
        (view,) = protocol.views(size)
        return view.vertical.side, len(view.vertical.starts)

    assert sides(Tiling(), (2048, 4096)) == (2048, 1)
    assert sides(Tiling(), (10_000, 10_000)) == (1024, 12)
    assert sides(Tiling(always_whole=True), (10_000, 10_000)) == (10_240, 1)


def test_grc_models_slide_by_default():
    assert without_data(tiny_config({})).tiling == Tiling(window=(32, 32), stride=(21, 21))
    assert without_data(tiny_config({"model.backbone.grc_stages": "()"})).tiling == Tiling()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="uint8 or uint16"):
        predictor()(np.zeros((8, 8, 3)))
    with pytest.raises(ValueError, match="gaps"):
        predictor(stride="40,8")(images(1, 9))


@given(st.integers(1, 900), st.integers(1, 900))
def test_a_multiple_stretches_in_place_of_padding(height, width):
    (view,) = Tiling(multiple=32).views((height, width))
    for axis in (view.vertical, view.horizontal):
        assert axis.side == axis.extent == 32 * math.ceil(axis.original / 32)


@pytest.mark.parametrize("window", [(), (64, 64)])
def test_stitching_takes_memory_in_proportion_to_the_side(window):
    def peak(side):
        (view,) = Tiling(window=window, stride=window and (42, 42)).views((8, side))
        tracemalloc.start()
        Stitcher([view]).add(0, np.zeros((16, view.horizontal.side // 4, 1), np.float32))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(16384) < 5 * peak(4096)
