import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from freqjax import ops
from freqjax.ops.roi_align import align_together
from tests import naive
from tests.checks import (
    assert_close,
    assert_same_function,
    normal,
    random_boxes,
    with_gradients,
)

X, BOXES = normal(0, 4, 9, 20, 3), random_boxes(np.random.default_rng(0), 4, 5, side=40)
align = functools.partial(ops.roi_align, output_size=3, spatial_scale=0.5)


@settings(max_examples=6)
@given(
    st.integers(0, 99), st.integers(1, 70), st.integers(1, 70), st.integers(1, 5), st.integers(0, 3)
)
def test_any_box_matches_the_naive_form(seed, height, width, bins, ratio):
    boxes = random_boxes(np.random.default_rng(seed), 1, 12, side=3 * max(height, width), least=0.1)
    boxes[0, 0] = -9, -7, 2 * width + 30, 2 * height + 1
    assert_same_function(
        lambda x: align(x, boxes, output_size=bins, sampling_ratio=ratio)[0],
        lambda x: jnp.stack([naive.roi_align(x[0], box, bins, 0.5, ratio) for box in boxes[0]]),
        normal(seed, 1, height, width, 2),
    )


@pytest.mark.usefixtures("platform")
def test_sets_of_boxes_that_share_a_loop_need_not_take_equally_many_passes():
    x, large = normal(0, 1, 40, 70, 2), np.array([[[-3, 2, 139, 77], [9, 5, 90, 70.0]]], "f")
    boxes = {2: large, 3: BOXES[:1], 4: BOXES[:1, :0]}
    assert_same_function(
        lambda x: [y[0] for y in align_together([x], boxes, [2], 0).values() if y.size],
        lambda x: [
            jnp.stack([naive.roi_align(x[0], box, bins, 0.5, 0) for box in boxes[bins][0]])
            for bins in (2, 3)
        ],
        x,
    )


def test_types_and_empty_inputs():
    y, (gradient,) = with_gradients(lambda x: align(x, BOXES), X.astype(jnp.bfloat16))
    assert y.dtype == gradient.dtype == jnp.bfloat16
    assert_close(y, align(X, BOXES), 2e-2)
    assert align(X, BOXES[:, :0]).shape == (4, 0, 3, 3, 3)
    assert not jax.grad(lambda boxes: align(X, boxes).sum())(BOXES).any()
    with jax.enable_x64():
        assert align(X.astype(float), BOXES.astype(float)).dtype == jnp.float64


def test_a_wild_box_ends_and_spoils_no_other():
    boxes = BOXES.copy()
    boxes[:, 0], boxes[:, -1] = np.nan, (-1e30, -np.inf, 1e30, np.inf)
    assert_close(align(X, boxes)[:, 1:-1], align(X, BOXES)[:, 1:-1])


def test_vmap():
    np.testing.assert_allclose(
        jax.vmap(align)(X[:, None], BOXES[:, None])[:, 0], align(X, BOXES), atol=1e-6
    )


@pytest.mark.parametrize("kind", ["auto", "explicit", "shard_map"])
def test_a_sharded_batch_is_not_gathered(kind):
    axis = AxisType.Explicit if kind == "explicit" else AxisType.Auto
    mesh, spec = (
        jax.make_mesh((4,), ("data",), (axis,), devices=jax.devices("cpu")),
        PartitionSpec("data"),
    )
    pool = (
        jax.shard_map(align, mesh=mesh, in_specs=spec, out_specs=spec)
        if kind == "shard_map"
        else align
    )
    expected = jax.grad(lambda x: (align(x, BOXES) ** 2).sum())(X)
    with jax.set_mesh(mesh):
        inputs = jax.device_put((X, BOXES), NamedSharding(mesh, spec))
        compiled = jax.jit(jax.grad(lambda *a: (pool(*a) ** 2).sum())).lower(*inputs).compile()
        assert "all-gather" not in compiled.as_text()
        assert_close(compiled(*inputs), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: align(X, BOXES[0]), r"boxes \[B, N, 4\]"),
        (lambda: align(X[:2], BOXES), r"boxes \[B, N, 4\]"),
        (lambda: align(X.astype(int), BOXES), "floating"),
        (lambda: align(X, BOXES, sampling_ratio=-1), "sampling_ratio"),
        (lambda: align(X, BOXES, spatial_scale=0), "spatial_scale"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
