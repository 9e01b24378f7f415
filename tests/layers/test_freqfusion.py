import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from freqjax import FreqFusion, ops
from tests import naive
from tests.checks import assert_close, assert_same_function, normal, with_gradients

KEY = jax.random.key(0)
HR, LR = normal(0, 2, 6, 10, 6), normal(1, 2, 3, 5, 8)
SMALL = FreqFusion(compressed_channels=8, feature_resample_group=2)


def random_variables(module, *inputs):
    """Unlike the initial weights, these give filters that are far from uniform."""
    leaves, tree = jax.tree.flatten(jax.eval_shape(module.init, KEY, *inputs))
    return tree.unflatten([0.2 * normal(seed, *x.shape) for seed, x in enumerate(leaves)])


@pytest.mark.parametrize(("resample", "count"), [(False, 52_514), (True, 104_690)])
def test_parameter_count(resample, count):
    hr, lr = jnp.zeros((1, 8, 8, 256)), jnp.zeros((1, 4, 4, 256))
    variables = jax.eval_shape(FreqFusion(feature_resample=resample).init, KEY, hr, lr)
    assert list(variables) == ["params"]
    assert sum(x.size for x in jax.tree.leaves(variables)) == count


@pytest.mark.parametrize(
    ("size", "options"),
    [((5, 10), {}), ((6, 9), {"comp_feat_upsample": False}), ((5, 9), {"lowpass_kernel": 3})],
)
def test_an_odd_side_drops_the_last_upsampled_line(size, options):
    module, hr = SMALL.clone(**options), HR[:, : size[0], : size[1]]
    apply = jax.jit(lambda variables: module.apply(variables, hr, LR, mutable="intermediates"))
    (sharp, smooth), state = apply(random_variables(module, hr, LR))
    low, high, offsets = (state["intermediates"][n][0] for n in ("lowpass", "highpass", "offsets"))
    low = jnp.pad(low, [(0, 0), (0, 6 - size[0]), (0, 10 - size[1]), (0, 0)])
    upsampled = naive.carafe(LR, low, kernel_size=module.lowpass_kernel)[:, : size[0], : size[1]]
    with jax.numpy_rank_promotion("allow"):
        assert_close(smooth, naive.resample(upsampled, offsets))
    assert_close(sharp, 2 * hr - naive.carafe(hr, high, kernel_size=3))


def test_without_semi_conv_any_size_is_resized_and_high_pass_can_be_off():
    module = SMALL.clone(
        semi_conv=False, feature_resample=False, use_high_pass=False, upsample_mode="bilinear"
    )
    lr = LR[:, :2, :3]
    variables = random_variables(module, HR, lr)
    (same, smooth), state = module.apply(variables, HR, lr, mutable="intermediates")
    assert "content_encoder2" not in variables["params"]
    np.testing.assert_array_equal(same, HR)
    low = state["intermediates"]["lowpass"][0]
    assert_close(smooth, naive.carafe(ops.resize(lr, (6, 10)), low, kernel_size=5))


@pytest.mark.usefixtures("slow")
def test_vmap_over_examples_equals_the_batch():
    each = jax.vmap(SMALL.apply, in_axes=(None, 0, 0))
    assert_same_function(each, SMALL.apply, random_variables(SMALL, HR, LR), HR, LR)


def test_works_on_the_explicit_mesh_that_jax_makes_by_default():
    def loss(variables, hr, lr):
        fused = sum(x[..., :4] for x in SMALL.apply(variables, hr, lr))
        return ops.max_pool(ops.global_shift(fused, grid=(1, 2))).sum()

    gradient, variables = jax.jit(jax.grad(loss)), random_variables(SMALL, HR, LR)
    expected = gradient(variables, HR, LR)
    with jax.set_mesh(jax.make_mesh((2,), ("data",), devices=jax.devices("cpu")[:2])):
        actual = gradient(variables, *jax.device_put((HR, LR), jax.P("data")))
    assert_close(actual, expected, 1e-4)


def test_bfloat16_computes_in_bfloat16_and_keeps_float32_parameters():
    variables = random_variables(SMALL, HR, LR)
    outputs, (gradients, *_) = with_gradients(
        SMALL.clone(dtype=jnp.bfloat16).apply, variables, HR, LR
    )
    chex.assert_type(list(outputs), jnp.bfloat16)
    chex.assert_trees_all_equal_dtypes(gradients, variables)
    chex.assert_tree_all_finite(gradients)
    assert_close(outputs, jax.jit(SMALL.apply)(variables, HR, LR), 5e-2)


@pytest.mark.parametrize(
    ("options", "inputs", "message"),
    [
        ({}, (HR, LR[:, :2]), "lr must be 3x5"),
        ({}, (LR, HR), "lr must be 2x3"),
        ({}, (HR, LR[:1]), "batch axes"),
        ({"feature_resample_group": 3}, (HR, LR), "must divide the 8 channels"),
        ({"use_high_pass": False}, (HR, LR), "comp_feat_upsample=False"),
        ({"lowpass_kernel": 4}, (HR, LR), "lowpass_kernel must be odd"),
        ({"compressed_channels": 4}, (HR, LR), "multiple of 8"),
        ({"direction_feat": "cos"}, (HR, LR), "sim_concat"),
    ],
)
def test_bad_options_are_named(options, inputs, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(SMALL.clone(**options).init, KEY, *inputs)


def test_with_a_code_length_the_filters_do_not_depend_on_the_inputs_scale():
    module = SMALL.clone(feature_resample=False, code_length=3.0)
    apply = jax.jit(lambda *inputs: module.apply(*inputs, mutable="intermediates")[1])
    variables = jax.tree.map(lambda x: x * (x.ndim > 1), random_variables(module, HR, LR))
    assert_close(apply(variables, 50 * HR, 900 * LR), apply(variables, HR, LR), 1e-4)


@pytest.mark.parametrize("enhanced", [True, False])
def test_a_centred_window_starts_by_upsampling_a_ramp_as_bilinear_does(enhanced):
    module = SMALL.clone(feature_resample=False, centred_window=True, comp_feat_upsample=enhanced)
    ramp = np.indices((6, 7), np.float32).transpose(1, 2, 0)[None]
    inputs = np.zeros((1, 11, 14, 2), np.float32), ramp
    variables = jax.tree.map(np.zeros_like, random_variables(module, *inputs))
    error = jax.jit(module.apply)(variables, *inputs)[1] - ops.resize(ramp, (12, 14))[:, :11]
    assert abs(error[:, 4:8, 4:10]).max() < 0.01  # The Hamming window is 0.25 off.
