import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AxisType, PartitionSpec

from benchmarks.platforms import formulations_of
from freqjax import ops
from tests import naive
from tests.checks import assert_close, assert_same_function, normal, with_gradients

X, KERNEL = normal(0, 4, 3, 4, 5, 2, 2), normal(1, 3, 3, 5, 3, 2, 3)


@given(
    st.tuples(*[st.integers(1, 6)] * 4),
    st.tuples(*[st.sampled_from([1, 3, 5, 7])] * 4),
    st.integers(1, 3),
    st.integers(1, 3),
)
def test_any_shape_matches_the_naive_form(sizes, sides, channels, features):
    x, kernel = normal(0, 2, *sizes, channels), normal(1, *sides, channels, features)
    assert_same_function(ops.conv4d, naive.conv4d, x, kernel)


@pytest.mark.parametrize(("channels", "features"), [(4, 4), (16, 2)])
def test_bfloat16_is_nearly_as_exact_as_its_rounding_allows(channels, features):
    x, kernel = normal(0, 1, 9, 8, 7, 10, channels), normal(1, 5, 5, 5, 5, channels, features)
    narrow = with_gradients(ops.conv4d, x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16))
    for ours, exact in zip(
        *map(jax.tree.leaves, (narrow, with_gradients(ops.conv4d, x, kernel))), strict=True
    ):
        assert ours.dtype == jnp.bfloat16
        assert np.linalg.norm(ours.astype(jnp.float32) - exact) < 1e-2 * np.linalg.norm(exact)


@pytest.mark.parametrize("budget", [10**9, 5000, 1], ids=["all rows", "some", "one"])
def test_an_accelerator_takes_as_many_rows_at_once_as_fit(budget, monkeypatch):
    monkeypatch.setitem(sys.modules["freqjax.ops.conv4d"]._VALUES_AT_ONCE, "default", budget)
    with formulations_of("cuda"):
        assert_same_function(ops.conv4d, naive.conv4d, normal(0, 1, 8, 6, 5, 2, 2), KERNEL)


def test_leading_axes_and_vmap():
    expected = ops.conv4d(X, KERNEL)
    assert_close(jax.vmap(ops.conv4d, (0, None))(X, KERNEL), expected)
    assert_close(
        ops.conv4d(X.reshape(2, 2, *X.shape[1:]), KERNEL).reshape(expected.shape), expected
    )
    assert ops.conv4d(X[:0], KERNEL).shape == (0, 3, 4, 5, 2, 3)


def test_the_gradient_saves_only_the_inputs():
    _, pullback = jax.vjp(ops.conv4d, X, KERNEL)
    assert sum(saved.size for saved in jax.tree.leaves(pullback)) == X.size + KERNEL.size


@pytest.mark.parametrize("kind", ["auto", "explicit", "shard_map"])
def test_a_sharded_batch_is_not_gathered(kind):
    def gradient(conv):
        return jax.jit(jax.grad(lambda *inputs: (conv(*inputs) ** 2).sum(), (0, 1)))

    expected, spec = gradient(ops.conv4d)(X, KERNEL), PartitionSpec("data")
    axis = AxisType.Explicit if kind == "explicit" else AxisType.Auto
    with jax.set_mesh(jax.make_mesh((4,), ("data",), (axis,), devices=jax.devices("cpu"))):
        local = jax.shard_map(ops.conv4d, in_specs=(spec, PartitionSpec()), out_specs=spec)
        x = jax.device_put(X, spec)
        compiled = gradient(local if kind == "shard_map" else ops.conv4d).lower(x, KERNEL).compile()
        assert "all-gather" not in compiled.as_text()
        assert_close(compiled(x, KERNEL), expected)


@pytest.mark.parametrize(
    "inputs",
    [(X, KERNEL[:2]), (X[..., :1], KERNEL), (X, KERNEL[0]), (X.astype(int), KERNEL.astype(int))],
)
def test_bad_arguments_are_named(inputs):
    with pytest.raises(ValueError, match="with odd sides; got"):
        ops.conv4d(*inputs)
