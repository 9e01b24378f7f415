"""Each platform's formulation against the authors' numbers and against the naive one."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from freqjax import losses, ops
from tests import naive
from tests.checks import assert_close, assert_same_function, normal, with_gradients

pytestmark = pytest.mark.usefixtures("platform")
few = settings(max_examples=4)
sides, small = st.integers(1, 11), st.integers(1, 3)


@few
@given(sides, sides, small, small, st.sampled_from([1, 3, 5]))
@example(17, 9, 2, 1, 7)
def test_carafe_follows_its_formula(height, width, scale, groups, size):
    assert_same_function(
        functools.partial(ops.carafe, kernel_size=size),
        functools.partial(naive.carafe, kernel_size=size),
        normal(0, 2, height, width, 3 * groups),
        normal(1, 2, scale * height, scale * width, groups * size**2),
    )


@few
@given(sides, sides, st.sampled_from([1, 3, 5]), small)
@example(10, 19, 5, 3)
def test_local_similarity_follows_its_formula(height, width, window, dilation):
    assert_same_function(
        functools.partial(ops.local_similarity, window=window, dilation=dilation),
        functools.partial(naive.local_similarity, window=window, dilation=dilation),
        normal(0, 2, height, width, 5),
        floor=1.0,  # The centre is constant, so a lone pixel has only rounding for a gradient.
    )


@few
@given(sides, sides, small, st.sampled_from([0.3, 3.0, 30.0]))
@example(7, 10, 3, 2.0)
def test_resample_follows_its_formula(height, width, groups, reach):
    x, offsets = normal(0, 2, height, width, 2 * groups), normal(1, 2, height, width, groups, 2)

    def plainly(x, offsets):
        with jax.numpy_rank_promotion("allow"):
            return naive.resample(x, offsets)

    assert_same_function(ops.resample, plainly, x, reach * offsets, floor=1.0)


@given(
    st.tuples(small, sides, sides, st.integers(1, 40)),
    st.tuples(small, small),
    st.sampled_from([0.5, 0.3, 1.0]),
    st.sampled_from(["patches", "torus"]),
)
@example((1, 9, 7, 26), (2, 3), 0.5, "torus")
@example((1, 2, 9, 32), (4, 4), 1.0, "patches")
def test_global_shift_follows_its_formula_and_its_gradient_undoes_it(shape, grid, portion, wrap):
    x, options = normal(0, *shape), {"grid": grid, "portion": portion, "wrap": wrap}
    expected = naive.global_shift(x, **options)
    shift = functools.partial(ops.global_shift, **options)
    y, (gradient,) = with_gradients(shift, x, cotangent=expected)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(gradient, x)


@few
@given(sides, sides)
@example(8, 7)
def test_max_pool_sends_the_gradient_to_the_first_of_equal_maxima(height, width):
    assert_same_function(
        ops.max_pool,
        lambda x: nn.max_pool(x, (3, 3), (2, 2), [(1, 1), (1, 1)]),
        normal(0, 2, height, width, 3).round(),
    )


@few
@given(sides, sides, small, small, st.sampled_from([1, 3, 5]), st.sampled_from([1, 3]), small)
@example(75, 61, 3, 2, 3, 3, 1)  # In several bands of rows.
def test_conv2d_follows_xla(height, width, channels, features, tall, wide, dilation):
    assert_same_function(
        functools.partial(ops.conv2d, dilation=dilation),
        lambda x, kernel: jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", None, (dilation,) * 2, ("NHWC", "HWIO", "NHWC")
        ),
        normal(0, 2, height, width, channels),
        normal(1, tall, wide, channels, features),
    )


def test_a_strided_1x1_convolution_reads_every_other_pixel():
    assert_same_function(
        functools.partial(ops.conv2d, stride=2),
        lambda x, kernel: x[:, ::2, ::2] @ kernel[0, 0],
        normal(0, 2, 7, 10, 3),
        normal(1, 1, 1, 3, 4),
    )


@few
@given(sides, sides, st.integers(1, 40), st.integers(1, 40), small)
@example(13, 40, 101, 300, 20)  # In several bands of rows.
def test_the_segmentation_loss_is_that_of_resized_logits(rows, columns, height, width, classes):
    labels = np.random.default_rng(0).integers(-1, classes, (2, height, width))
    options = {"labels": labels, "ignore_label": -1}

    def plainly(logits):
        resized = ops.resize(logits, (height, width))
        return losses.cross_entropy(resized, **options), losses.dice(resized, **options)

    logits = normal(0, 2, rows, columns, classes)
    fused = functools.partial(losses.segmentation, **options)
    assert_same_function(fused, plainly, logits, floor=1e-3)


X, KERNELS, OFFSETS = normal(0, 2, 6, 9, 8), normal(1, 2, 12, 18, 9), normal(2, 2, 6, 9, 2, 2)
each_op = pytest.mark.parametrize(
    ("op", "inputs"),
    [
        (functools.partial(ops.carafe, kernel_size=3), (X, KERNELS)),
        (ops.local_similarity, (X,)),
        (ops.resample, (X, OFFSETS)),
        (functools.partial(ops.global_shift, grid=(2, 2)), (X,)),
        (functools.partial(ops.resize, size=(13, 20)), (X,)),
    ],
    ids=["carafe", "local_similarity", "resample", "global_shift", "resize"],
)


@each_op
def test_vmap_over_examples_equals_the_batch(op, inputs):
    assert_same_function(jax.vmap(op), op, *inputs)


@each_op
def test_bfloat16_stays_bfloat16_and_close(op, inputs):
    narrow = [jnp.asarray(x, jnp.bfloat16) for x in inputs]
    results = with_gradients(op, *narrow)
    assert {x.dtype.name for x in jax.tree.leaves(results)} == {"bfloat16"}
    assert_close(results, with_gradients(op, *(x.astype(jnp.float32) for x in narrow)), 2e-2)


@few
@given(sides, sides, sides, sides)
@example(2, 3, 40, 7)  # Too many taps to gather in the gradient.
def test_resize_follows_jaxs(rows, columns, height, width):
    assert_same_function(
        functools.partial(ops.resize, size=(height, width)),
        lambda x: jax.image.resize(x, (2, height, width, 3), "linear", antialias=False),
        normal(0, 2, rows, columns, 3),
    )


BOXES, LABELS = np.array([[[1, 2, 30, 20], [9, 3, 14, 22.0]]] * 2), (X[..., 0] > 0).astype(int)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: ops.roi_align(x, BOXES, output_size=3, spatial_scale=0.25),
        lambda x: ops.conv2d(x, jnp.asarray(normal(3, 3, 3, 8, 4), jnp.bfloat16).astype(x.dtype)),
        lambda x: losses.segmentation(x[:, ::2, ::3], LABELS),
        lambda x: ops.correlation(x, x[:, :2]),
    ],
    ids=["roi_align", "conv2d", "segmentation", "correlation"],
)
def test_other_ops_are_close_in_bfloat16(op):
    narrow = jnp.asarray(X, jnp.bfloat16)
    assert_close(with_gradients(op, narrow), with_gradients(op, narrow.astype(jnp.float32)), 2e-2)
