"""Box coding, matching, selection and NMS."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from freqjax import ops
from freqjax.ops.box_matching import match_boxes
from freqjax.ops.select import sample_balanced, top_indices
from tests import naive
from tests.checks import random_boxes

pytestmark = pytest.mark.long

seeds = st.integers(0, 999)


@pytest.mark.usefixtures("platform")
@given(seeds)
def test_matching_a_thousand_boxes_in_chunks_equals_matching_at_once(seed):
    rng = np.random.default_rng(seed)
    truth, candidates = random_boxes(rng, 1000).round(), random_boxes(rng, 300).round()
    valid = rng.random(1000) < rng.random()
    match, iou = (
        match_boxes(truth, valid, candidates),
        naive.iou(truth, candidates) * valid[:, None],
    )
    np.testing.assert_array_equal(match.box, iou.argmax(0))
    np.testing.assert_array_equal(match.is_best, ((iou == iou.max(1)[:, None]) & (iou > 0)).any(0))


@settings(max_examples=30)
@given(seeds, st.sampled_from([1, 7, 22, 40, 200, 260]))
def test_top_indices_is_a_stable_sort(seed, count):
    rng = np.random.default_rng(seed)
    scores = rng.choice([-np.inf, np.inf, np.nan, 0.0, -0.0, *rng.normal(size=20)], 200).astype("f")
    valid = rng.random(200) < rng.random()
    expected = [
        i for i in np.argsort(-scores, kind="stable") if valid[i] and not np.isnan(scores[i])
    ]
    indices, found = top_indices(scores, valid, count)
    assert np.asarray(indices)[found].tolist() == expected[:count]


@pytest.mark.parametrize(("positives", "negatives"), [(30, 60), (2, 60), (3, 4), (0, 0), (30, 0)])
def test_sampling_fills_its_quotas_evenly(positives, negatives):
    kinds = np.repeat([-1, 1, 0], [100 - positives - negatives, positives, negatives])
    draw = jax.vmap(lambda key: sample_balanced(key, kinds == 1, kinds == 0, 16, 4))
    chosen, positive, valid = map(np.array, draw(jax.random.split(jax.random.key(0), 2000)))
    first = min(positives, 4)
    total = first + min(negatives, 16 - first)
    assert (positive == (np.arange(16) < first)).all()
    assert (valid == (np.arange(16) < total)).all()
    assert (kinds[chosen] == positive)[valid].all()
    assert all(len(set(row[:total])) == total for row in chosen)
    expected = np.select(
        [kinds == 1, kinds == 0], [first / max(positives, 1), (total - first) / max(negatives, 1)]
    )
    np.testing.assert_allclose(
        np.bincount(chosen[valid], minlength=100) / 2000, expected, atol=0.04
    )


@pytest.mark.usefixtures("platform")
@given(seeds, st.floats(0, 1, width=32), st.sampled_from([5, 300, 900]))
def test_nms_matches_the_naive_form_with_ties_and_padding(seed, threshold, most):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 800, least=10), rng.integers(-50, 50, 800).astype("f")
    classes, valid = rng.integers(0, 3, 800), rng.random(800) < 0.9
    boxes[~valid] = np.nan
    indices, kept = ops.nms(
        boxes, scores, iou_threshold=threshold, max_outputs=most, classes=classes, valid=valid
    )
    assert indices[kept].tolist() == naive.nms(boxes, scores, classes, valid, threshold)[:most]


@pytest.mark.usefixtures("platform")
def test_nms_settles_a_chain_longer_than_a_pass_and_goes_on_to_further_tiles():
    """Each box suppresses only the next, so every other one stays."""
    steps = np.arange(4500, dtype=np.float32)
    steps[60:] = 1000 + 20 * (steps[60:] % 4100)  # The last 340 repeat earlier ones.
    boxes = np.stack([steps, 0 * steps, steps + 4, 0 * steps + 1], axis=1)
    indices, kept = ops.nms(boxes, -np.arange(4500.0), iou_threshold=0.5, max_outputs=4500)
    assert indices[kept].tolist() == [*range(0, 60, 2), *range(60, 4160)]


def test_nms_of_nothing_and_of_a_batch():
    nms = functools.partial(ops.nms, iou_threshold=0.5, max_outputs=3)
    assert not nms(np.zeros((0, 4)), np.zeros(0))[1].any()
    assert not nms(np.ones((2, 4)), np.ones(2), valid=np.zeros(2, bool))[1].any()
    boxes = random_boxes(np.random.default_rng(0), 4, 9, least=50)
    with pytest.raises(ValueError, match="vmap"):
        nms(boxes, boxes[..., 0])
    expected = [nms(own, own[:, 0])[0] for own in boxes]
    batched, spec = jax.vmap(lambda own: nms(own, own[:, 0])[0]), PartitionSpec("data")
    for axis in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((4,), ("data",), (axis,), devices=jax.devices("cpu"))
        with jax.set_mesh(mesh):
            for run in (batched, jax.shard_map(batched, in_specs=spec, out_specs=spec)):
                sharded = jax.device_put(boxes, NamedSharding(mesh, spec))
                np.testing.assert_array_equal(jax.jit(run)(sharded), expected)
    with jax.enable_x64():
        np.testing.assert_array_equal(batched(boxes.astype(float)), expected)
