"""Forward mode and second derivatives of every layer, in its parameters and its inputs."""

import functools

import jax
import pytest

import freqjax
from freqjax.layers.conv import Conv
from freqjax.layers.norm import BatchNorm
from tests.checks import normal
from tests.ops.derivatives import assert_differentiable_twice

HR, LR, VOLUME = normal(0, 1, 4, 3, 4), normal(1, 1, 2, 2, 4), normal(2, 1, 2, 2, 2, 2, 1)
LAYERS = {
    "FreqFusion": (freqjax.FreqFusion(8, lowpass_kernel=3, feature_resample_group=2), HR, LR),
    "GlobalReceptiveConv": (freqjax.GlobalReceptiveConv(2, (3, 3), grid=(2, 1)), HR),
    "DCTMaskHead": (freqjax.DCTMaskHead(4, 1, hidden_features=8, num_coefficients=3), LR),
    "Conv4D": (freqjax.Conv4D(2, 3), VOLUME),
    "ANCHead": (freqjax.ANCHead(), abs(LR), abs(HR[:, :2])),
    "Conv": (Conv(2, 1), LR),
    "BatchNorm": (BatchNorm(), HR),
}


@pytest.mark.long
@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_has_second_derivatives(name, request):
    if name == "ANCHead":
        request.getfixturevalue("slow")
    module, *inputs = LAYERS[name]
    options = {"train": True} if name == "BatchNorm" else {}
    variables = jax.jit(functools.partial(module.init, **options))(jax.random.key(0), *inputs)

    def apply(params, *inputs):
        return module.apply({**variables, "params": params}, *inputs, **options, mutable=True)[0]

    assert_differentiable_twice(apply, variables["params"], *inputs)
