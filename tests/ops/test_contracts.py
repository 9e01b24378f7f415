"""Edge cases, errors, memory and sharding of the ops."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import test_util
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from freqjax import ops
from freqjax.ops import costs
from tests import naive
from tests.checks import assert_close, normal, with_gradients

X = normal(0, 4, 4, 6, 8)


def every_op(x):
    x = ops.carafe(x, jnp.tile(x[..., :1], (2, 2, 9)), kernel_size=3)[:, ::2, 1::2]
    x = ops.conv2d(x, jnp.asarray(normal(1, 3, 3, 8, 8) / 8, x.dtype))
    x = ops.resample(x, ops.local_similarity(x)[..., None, :2])
    return ops.resize(ops.max_pool(ops.global_shift(x, grid=(2, 2))), (5, 4))


def test_an_empty_batch_gives_an_empty_result():
    y, (gradient,) = with_gradients(every_op, X[:0])
    assert (y.shape, gradient.shape) == ((0, 5, 4, 8), (0, 4, 6, 8))


@pytest.mark.parametrize("target", ["tpu", "cuda"])
def test_gradients_lower_for_accelerators_without_cpu_workarounds(target):
    gradient = jax.jit(jax.grad(lambda x: every_op(x).sum()))
    text = jax.export.export(gradient, platforms=[target])(X).mlir_module()
    assert "stablehlo.while" not in text
    assert "stablehlo.select_and_scatter" in text


@pytest.mark.parametrize("manual", [False, True], ids=["jit", "shard_map"])
def test_a_sharded_batch_needs_no_communication(manual):
    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,), devices=jax.devices("cpu"))
    spec = PartitionSpec("data")
    local = jax.shard_map(every_op, mesh=mesh, in_specs=spec, out_specs=spec)
    gradient = jax.grad(lambda x: ((local if manual else every_op)(x) ** 2).sum())
    sharded = jax.device_put(X, NamedSharding(mesh, spec))
    compiled = jax.jit(gradient).lower(sharded).compile()
    for collective in ("all-gather", "all-reduce", "all-to-all", "collective-permute"):
        assert collective not in compiled.as_text()
    assert_close(compiled(sharded), jax.jit(jax.grad(lambda x: (every_op(x) ** 2).sum()))(X), 1e-4)


@pytest.mark.parametrize("kind", ["auto", "explicit", "shard_map"])
def test_a_grouped_convolution_does_not_gather_the_batch(kind):
    def gradients(conv):
        return jax.jit(jax.grad(lambda *inputs: (conv(*inputs) ** 2).sum(), (0, 1)))

    conv, kernel = functools.partial(ops.conv2d, groups=2, stride=2), normal(1, 3, 3, 4, 6)
    expected = conv(X, kernel), gradients(conv)(X, kernel)
    axis = AxisType.Explicit if kind == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((2, 2), ("data", "fsdp"), (axis,) * 2, devices=jax.devices("cpu"))
    rows = PartitionSpec(mesh.axis_names)
    if kind == "shard_map":
        conv = jax.shard_map(conv, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows)
    x = jax.device_put(X, NamedSharding(mesh, rows))
    with jax.set_mesh(mesh if kind == "explicit" else None):
        compiled = gradients(conv).lower(x, kernel).compile()
        assert "all-gather" not in compiled.as_text()
        assert_close((conv(x, kernel), compiled(x, kernel)), expected)


def test_resample_costs_four_rows_for_each_pixel_and_group():
    gradient = jax.make_jaxpr(jax.grad(lambda x: ops.resample(x, np.ones((4, 4, 6, 2, 2))).sum()))
    for platform in ("cpu", "tpu"):
        assert costs.indexed_rows(gradient(X).jaxpr, platform, "scatter") == 4 * (4 * 4 * 6) * 2


def test_carafe_saves_no_window_sized_copy_for_its_gradient():
    x, kernels = normal(0, 1, 16, 16, 32), normal(1, 1, 32, 32, 25)
    _, pullback = jax.vjp(functools.partial(ops.carafe, kernel_size=5), x, kernels)
    assert sum(saved.size for saved in jax.tree.leaves(pullback)) < 2 * x.size + kernels.size


def test_float64_gradients_match_finite_differences():
    with jax.enable_x64():
        x = jnp.asarray(X[:1], jnp.float64)
        assert jax.eval_shape(every_op, x).dtype == jnp.float64
        test_util.check_grads(jax.jit(every_op), (x,), order=1, modes=["rev"], eps=1e-7)


def test_zero_pixels_have_zero_similarity_and_finite_gradients():
    x = X.copy()
    x[:, 1, 2] = 0
    y, (gradient,) = with_gradients(ops.local_similarity, x)
    assert not y[:, 1, 2].any()
    assert np.isfinite(gradient).all()


def test_resample_clamps_infinite_offsets_and_passes_nan_on():
    offsets = np.zeros((4, 4, 6, 1, 2), np.float32)
    np.testing.assert_array_equal(ops.resample(X, offsets), X)
    offsets[0, 0, 0], offsets[1, 0, 0] = np.inf, np.nan
    y = ops.resample(X, offsets)
    np.testing.assert_array_equal(y[0, 0, 0], X[0, -1, -1])
    assert np.isnan(y).sum() == np.isnan(y[1, 0, 0]).sum() == 8


def test_resample_keeps_fractions_far_from_the_origin_in_bfloat16():
    x = (jnp.arange(600) % 2).astype(jnp.bfloat16).reshape(1, 1, 600, 1)
    y = ops.resample(x, jnp.full((1, 1, 600, 1, 2), 0.25, jnp.bfloat16))
    assert y[0, 0, 596:598, 0].tolist() == [0.25, 0.75]


def test_global_shift_moves_integers():
    x = np.arange(X.size, dtype=np.int32).reshape(X.shape)
    options = {"grid": (2, 2), "portion": 0.5, "wrap": "patches"}
    np.testing.assert_array_equal(ops.global_shift(x, **options), naive.global_shift(x, **options))


@pytest.mark.parametrize("size", [(8, 12), (7, 5), (3, 17), (4, 6)])
def test_resize(size):
    expected = jax.image.resize(X, (4, *size, 8), "linear", antialias=False)
    assert_close(ops.resize(X, size), expected)
    rows, columns = np.arange(size[0]) * 4 // size[0], np.arange(size[1]) * 6 // size[1]
    np.testing.assert_array_equal(ops.resize(X, size, method="nearest"), X[:, rows][:, :, columns])


@pytest.mark.parametrize(
    ("method", "align_corners", "from_pytorch"),
    [
        ("bilinear", True, [0.0, 0.5, 1.0, 2.5, 4.0]),
        ("bicubic", True, [0.0, 0.21875, 1.0, 2.59375, 4.0]),
        ("bicubic", False, [-0.096, 0.172, 1.0, 2.908, 4.288]),
    ],
)
def test_resize_conventions(method, align_corners, from_pytorch):
    x = jnp.array([0.0, 1.0, 4.0]).reshape(1, 3, 1)
    y = ops.resize(x, (1, 5), method=method, align_corners=align_corners)
    assert_close(y.ravel(), np.array(from_pytorch))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.carafe(X, normal(0, 4, 4, 6, 4), kernel_size=2), "odd"),
        (lambda: ops.carafe(X, normal(0, 4, 8, 6, 9), kernel_size=3), "whole s"),
        (lambda: ops.carafe(X, normal(0, 4, 4, 6, 27), kernel_size=3), "divides 8"),
        (lambda: ops.carafe(X, normal(0, 1, 4, 6, 9), kernel_size=3), "leading axes"),
        (lambda: ops.carafe(X, normal(0, 4, 4, 6, 9), kernel_size=3, padding="edge"), "reflect"),
        (lambda: ops.carafe(X, normal(0, 4, 4, 6, 81), kernel_size=9, padding="reflect"), "larger"),
        (lambda: ops.local_similarity(X.astype(int)), "floating"),
        (lambda: ops.local_similarity(X, window=4), "odd"),
        (lambda: ops.resample(X, normal(0, 4, 4, 6, 3, 2)), "divides 8"),
        (lambda: ops.global_shift(X, grid=4), "rows, columns"),
        (lambda: ops.global_shift(X, portion=2), "between 0 and 1"),
        (lambda: ops.global_shift(X, wrap="roll"), "torus"),
        (lambda: ops.resize(X, (0, 3)), "positive"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
