"""From volumes to matches, and the loss that teaches them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AxisType, PartitionSpec

from freqjax import losses, ops
from freqjax.losses.correspondence import target_maps
from freqjax.ops.volumes import swap_images
from tests.checks import MatchingVector, assert_close, normal

TRANSFER, LOSS = MatchingVector("transfer_pck"), MatchingVector("targets_loss")
SIZES = {"source_size": (80, 96), "target_size": (112, 64)}


@given(st.integers(0, 999))
def test_an_identity_volume_returns_every_point_to_its_place(seed):
    rng, volume = (
        np.random.default_rng(seed),
        np.eye(35, dtype="f").reshape(1, 5, 7, 5, 7, 1).repeat(3, 0),
    )
    fractions, (source, target) = (
        rng.uniform(-0.1, 1.1, (3, 20, 2)).clip(0, 1),
        rng.integers(9, 500, (2, 3, 2)),
    )
    moved, confidence = ops.transfer_keypoints(
        volume, fractions * target[:, None, ::-1], source_size=source, target_size=target
    )
    assert_close((moved, confidence), (fractions * source[:, None, ::-1], np.ones((3, 20))))


@given(st.integers(0, 999))
def test_transfer_and_flow_invert_the_training_target(seed):
    cells = np.random.default_rng(seed).uniform(0, (5, 4), (1, 28, 2)).astype("f")
    volume = swap_images(target_maps(cells, (5, 6), 0).reshape(1, 7, 4, 5, 6, 1))
    centres = 16 * np.stack(np.indices((7, 4))[::-1], axis=-1).reshape(1, 28, 2) + 8
    assert_close(ops.transfer_keypoints(volume, centres, **SIZES)[0], 16 * cells + 8)
    flow, confidence = ops.dense_flow(volume, source_size=(80, 96), target_size=(21, 12))
    assert_close(flow[:, 1::3, 1::3].reshape(1, 28, 2), 16 * cells + 8 - centres * 3 / 16)
    assert_close(confidence, np.ones((1, 21, 12)))


def test_the_flow_of_an_identity_volume_is_zero_up_to_the_edges():
    volume = np.eye(12, dtype="f").reshape(1, 3, 4, 3, 4, 1)
    assert abs(ops.dense_flow(volume, source_size=(50, 70), target_size=(50, 70))[0]).max() < 1e-4
    flow, confidence = ops.dense_flow(0 * volume, source_size=(50, 70), target_size=(50, 70))
    assert np.isfinite(flow).all()
    assert not confidence.any()


def total(volume, source, target, valid, smoothing):
    terms = losses.keypoints(volume, source, target, valid, smoothing=smoothing, **SIZES)
    return 0.999 * terms[0] + 0.001 * terms[1], terms


def test_targets_keep_their_mass_at_whole_cells_and_at_the_borders():
    cells = jnp.array([[[2.0, 1], [-0.5, -0.5], [5.5, 4.5], [5, 0.25]]])
    expected = np.zeros((1, 4, 5, 6))
    expected[0, [0, 1, 2, 3, 3], [1, 0, 4, 0, 1], [2, 0, 5, 5, 5]] = 1, 1, 1, 0.75, 0.25
    np.testing.assert_array_equal(target_maps(cells, (5, 6), 0), expected)
    assert_close(target_maps(cells, (5, 6), 3)[0, :2].sum((1, 2)), np.array([1, 9 / 16]))
    with pytest.raises(ValueError, match="smoothing is 4"):
        target_maps(cells, (5, 6), 4)


@pytest.mark.parametrize(("scale", "valid"), [(0, True), (1, False)])
def test_an_empty_volume_or_no_keypoints_give_finite_gradients(scale, valid):
    inputs = LOSS["source_points"], LOSS["target_points"], np.full((2, 6), valid), 5
    results = jax.jit(jax.value_and_grad(total, has_aux=True))(scale * LOSS["volume"], *inputs)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(results))


@pytest.mark.parametrize("axis", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch_stays_local(axis):
    def match(source, target, points):
        volume = ops.mutual_filter(ops.correlation(source, target))
        return ops.transfer_keypoints(volume, points, **SIZES), ops.dense_flow(volume, **SIZES)

    inputs = abs(normal(0, 4, 5, 6, 3)), abs(normal(1, 4, 7, 4, 3)), 30 + normal(2, 4, 9, 2)
    expected = jax.jit(match)(*inputs)
    with jax.set_mesh(jax.make_mesh((4,), ("data",), (axis,), devices=jax.devices("cpu"))):
        sharded = jax.device_put(inputs, PartitionSpec("data"))
        compiled = jax.jit(match).lower(*sharded).compile()
        assert "all-gather" not in compiled.as_text()
        assert_close(compiled(*sharded), expected)


def test_bad_arguments_are_named():
    transfer = functools.partial(ops.transfer_keypoints, LOSS["volume"], **SIZES)
    with pytest.raises(ValueError, match=r"points \[B, N, 2\]"):
        transfer(LOSS["target_points"][0])
    with pytest.raises(ValueError, match="'training', 'authors'"):
        transfer(LOSS["target_points"], convention="paper")
    with pytest.raises(ValueError, match="differ in H and W only"):
        ops.correlation(np.ones((1, 2, 2, 3)), np.ones((1, 2, 2, 4)))
