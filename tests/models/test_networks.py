import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from freqjax import FreqFusion, ops
from freqjax.models import FPN, FCNHead, FPNHead, LightHead, ResNet, Segmenter
from freqjax.models.uper_head import _average_pool
from tests.checks import assert_close, normal

KEY = jax.random.key(0)
TINY = ResNet(18, width=4, blocks=(1, 1, 1, 1))


def shapes_of(model, *size):
    init = functools.partial(model.init_with_output, train=False)
    return jax.eval_shape(init, KEY, jnp.zeros((2, *size, 3)))


def count(variables):
    return sum(x.size for x in jax.tree.leaves(variables["params"]))


def fcn(backbone, classes, features, aux_features, dropout=0.1):
    auxiliary = FCNHead(classes, aux_features, dropout, level=2, num_convs=1, concat_input=False)
    return Segmenter(backbone, FCNHead(classes, features, dropout), auxiliary_head=auxiliary)


@pytest.mark.parametrize(
    ("depth", "torchvision_without_fc"),
    [(18, 11_176_512), (34, 21_284_672), (50, 23_508_032), (101, 42_500_160)],
)
def test_resnet_parameter_counts(depth, torchvision_without_fc):
    assert count(shapes_of(ResNet(depth), 32, 32)[1]) == torchvision_without_fc


def test_fcn_plus_r50_has_the_authors_parameter_count():
    _, variables = shapes_of(fcn(ResNet(50, "v1c", 8, (4,)), 150, 512, 256), 64, 64)
    assert round(count(variables) / 1e6, 2) == 49.60


@pytest.mark.parametrize("depth", [18, 50])
def test_dilation_computes_the_strided_features_densely(depth):
    strided = ResNet(depth, width=2, blocks=(1, 1, 2, 2), frozen_norm=True)
    x = normal(0, 1, 65, 97, 3)
    variables = jax.jit(functools.partial(strided.init, train=False))(KEY, x)
    coarse, dense = (
        jax.jit(functools.partial(model.apply, train=False))(variables, x)[-1]
        for model in (strided, strided.clone(output_stride=8))
    )
    assert coarse.any()
    assert_close(dense[:, ::4, ::4], coarse)


@pytest.mark.parametrize("fusion", ["nearest", "bilinear", "freqfusion"])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_semantic_fpn_takes_odd_sizes_and_gives_float32_logits(fusion, dtype):
    neck = FPN(8, fusion, functools.partial(FreqFusion, 8), dtype=dtype)
    model = Segmenter(TINY.clone(dtype=dtype), FPNHead(3, 8, dtype=dtype), neck)
    outputs, variables = shapes_of(model, 45, 70)
    assert (outputs["logits"].shape, outputs["logits"].dtype) == ((2, 12, 18, 3), jnp.float32)
    assert ("alignment_2" in variables["params"]["neck"]) == (fusion == "freqfusion")


def test_fpn_adds_levels_of_one_size_directly():
    backbone = TINY.clone(output_stride=16)
    model = Segmenter(backbone, FPNHead(3, 8), FPN(8, strides=backbone.strides))
    fusions = [name for name in shapes_of(model, 64, 64)[1]["params"]["neck"] if "align" in name]
    assert fusions == ["alignment_0", "alignment_1"]


@pytest.mark.parametrize(
    "options", [{"frozen_stages": 0, "stem": "v1c"}, {"frozen_stages": 2}, {"frozen_norm": True}]
)
def test_exactly_the_frozen_parts_have_no_gradient_and_keep_their_statistics(options):
    model, x = TINY.clone(**options), normal(0, 2, 64, 64, 3)
    variables = jax.tree.map(lambda v: 0.5 + abs(normal(1, *v.shape)), shapes_of(model, 64, 64)[1])

    def loss(params):
        levels, state = model.apply({**variables, "params": params}, x, train=True, mutable=True)
        return sum(jnp.sqrt(level + 1).sum() for level in levels), state["batch_stats"]

    gradients, statistics = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    chex.assert_tree_all_finite(gradients)
    for path, gradient in traverse_util.flatten_dict(gradients).items():
        assert model.is_frozen(path) == (not gradient.any()), path
    before = traverse_util.flatten_dict(variables["batch_stats"])
    for path, value in traverse_util.flatten_dict(statistics).items():
        assert model.is_frozen(path) == np.array_equal(value, before[path]), path


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 20}, "18, 34, 50, 101"),
        ({"grc_stages": (0,)}, "grc_stages"),
        ({"grc_stages": (1,)}, "none of the 4 channels"),
        ({"blocks": (1, 1)}, "four positive"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        shapes_of(TINY.clone(**options), 32, 32)


def test_upernets_pooling_takes_pytorchs_windows():
    x = normal(0, 1, 5, 16, 2)
    rows, columns = [(0, 2), (1, 4), (3, 5)], [(0, 6), (5, 11), (10, 16)]
    expected = [[x[0, a:b, c:d].mean((0, 1)) for c, d in columns] for a, b in rows]
    assert_close(_average_pool(x, 3)[0], np.array(expected))


def test_the_light_head_with_bilinear_fusion_is_a_sum_of_linear_classifiers():
    levels = [normal(n, 1, 8 >> n, 8 >> n, 3 + n) for n in range(3)]
    head = LightHead(num_classes=2, features=4, fusion="bilinear")
    logits, variables = head.init_with_output(jax.random.key(0), levels, train=False)
    params, fused = variables["params"], 0
    for index in (2, 1, 0):
        lateral = params[f"lateral_{index}"]
        own = levels[index] @ lateral["kernel"][0, 0] + lateral["bias"]
        fused = own + (ops.resize(fused, own.shape[1:3]) if index < 2 else 0)
    classifier = params["conv_seg"]
    assert_close(logits, fused @ classifier["kernel"].reshape(4, 2) + classifier["bias"])
