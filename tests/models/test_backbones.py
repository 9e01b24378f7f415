"""The contract of `Backbone`, for each family, and how the networks fit images to it."""

import functools

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.extend.core import Var

from freqjax import DCTMaskHead, ops
from freqjax.models import (
    FPN,
    MSCAN,
    RPN,
    ANCNet,
    Backbone,
    BoxHead,
    ConvNeXt,
    DINOv2,
    MaskRCNN,
    ResNet,
    Segmenter,
)
from freqjax.models.backbones.protocol import pad_to_fit
from tests.checks import assert_close, normal

KEY = jax.random.key(0)
ONE_EACH = {"widths": (4, 4, 4, 4), "blocks": (1, 1, 1, 1)}
FAMILIES = {
    "resnet": ResNet(18, width=4, blocks=(1, 1, 1, 1)),
    "mscan": MSCAN(**ONE_EACH),
    "convnext": ConvNeXt(**ONE_EACH),
    "dinov2": DINOv2(64, 4, strides=(4, 8, 16, 32), frozen_stages=-1),
}
IMAGES = jax.ShapeDtypeStruct((2, 32, 64, 5), jnp.float32)


@functools.cache
def shapes_of(model):
    return jax.eval_shape(functools.partial(model.init_with_output, train=False), KEY, IMAGES)


def paths_of(model):
    return list(traverse_util.flatten_dict(shapes_of(model)[1]["params"]))


@pytest.mark.parametrize("name", FAMILIES)
def test_each_gives_a_map_for_each_stride_from_any_number_of_bands(name):
    model = FAMILIES[name]
    assert isinstance(model, Backbone)
    assert [x.shape[1:3] for x in shapes_of(model)[0]] == [
        (32 // s, 64 // s) for s in model.strides
    ]


@pytest.mark.parametrize("name", FAMILIES)
def test_frozen_stages_and_layers_above_count_alike_in_every_family(name):
    """Each of these has four stages of one block."""
    paths = paths_of(model := FAMILIES[name])
    above = {path: model.layers_above(path) for path in paths}
    assert set(above.values()) - {None} == {0, 1, 2, 3, 4}
    assert all((count is None) == (path[0] == "stem") for path, count in above.items())
    for stages in range(-1, 5):
        frozen = set(filter(model.clone(frozen_stages=stages).is_frozen, paths))
        assert frozen == {p for p, n in above.items() if n is not None and n >= 4 - stages}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mscan", {"frozen_stages": 2, "frozen_norm": True}),
        ("convnext", {"frozen_stages": 0}),
        ("convnext", {"frozen_stages": 2, "remat": True}),
        ("dinov2", {"frozen_stages": 2, "remat": True}),
        ("dinov2", {"frozen_stages": 4}),
    ],
)
def test_exactly_the_frozen_parameters_need_no_backward_pass(name, options):
    model = FAMILIES[name].clone(**options)
    variables = shapes_of(FAMILIES[name])[1]

    def loss(params, rest, images):
        levels, _ = model.apply(
            rest | {"params": params}, images, train=True, rngs={"dropout": KEY}, mutable=True
        )
        return sum(level.sum() for level in levels)

    def backward(scale, *inputs):
        return jax.vjp(lambda params: loss(params, *inputs[1:]), inputs[0])[1](scale)[0]

    traced = jax.make_jaxpr(backward)(1.0, variables["params"], variables, IMAGES).jaxpr
    # A gradient that is always zero does not depend on the loss's cotangent, the first input.
    reached = {traced.invars[0]}
    for equation in traced.eqns:
        if any(isinstance(x, Var) and x in reached for x in equation.invars):
            reached.update(equation.outvars)
    flows = jax.tree.unflatten(
        jax.tree.structure(variables["params"]), [x in reached for x in traced.outvars]
    )
    for path, has_gradient in traverse_util.flatten_dict(flows).items():
        assert has_gradient != model.is_frozen(path), path


@pytest.mark.parametrize("name", ["mscan", "convnext", "dinov2"])
def test_only_blocks_that_train_drop_paths_or_update_statistics(name):
    model, variables = FAMILIES[name], shapes_of(FAMILIES[name])[1]
    frozen = functools.partial(model.clone(frozen_stages=4).apply, train=True)
    assert len(jax.eval_shape(frozen, variables, IMAGES)) == 4
    with pytest.raises(flax.errors.InvalidRngError, match='PRNG for "dropout"'):
        jax.eval_shape(functools.partial(model.apply, train=True, mutable=True), variables, IMAGES)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ConvNeXt("huge"), "'atto', 'femto'"),
        (ConvNeXt(widths=(4, 4)), "widths must be four positive"),
        (DINOv2(64, 1), "multiples of 14, got 32x64"),
        (DINOv2(100), "multiple of 64"),
        (DINOv2(strides=(8, 16)), r"choose one of \(14,\)"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        shapes_of(model)


class Averages(nn.Module):
    """Each cell of its maps is the mean of its pixels."""

    strides: tuple = (4,)
    size_multiple: int = 16

    def __call__(self, images, *, train):
        assert not np.any(np.remainder(images.shape[1:3], self.size_multiple))
        return [nn.avg_pool(images, (s, s), (s, s)) for s in self.strides]


@settings(max_examples=4)
@given(st.integers(24, 90), st.integers(24, 90))
def test_logits_line_up_with_an_image_of_any_size(height, width):
    model = Segmenter(Averages(), lambda levels, train: levels[0])
    places = np.indices((height, width), np.float32).transpose(1, 2, 0)[None]

    @jax.jit
    def stretched(x):
        return ops.resize(model.apply({}, x, train=False)["logits"], (height, width))

    inner = np.s_[:, 6:-6, 6:-6]  # Resizing repeats the edges, which bends the outermost cells.
    assert_close(stretched(places)[inner], places[inner])


def test_padding_keeps_every_pixel_in_place():
    x = normal(0, 1, 5, 16, 1)
    np.testing.assert_array_equal(
        pad_to_fit(x, Averages()), np.pad(x, [(0, 0), (0, 11), (0, 0), (0, 0)])
    )


def detector(backbone):
    neck = FPN(4, "nearest", extra_level="subsample")
    heads = RPN(4), BoxHead(2, 4), DCTMaskHead(features=4, num_convs=1, hidden_features=4)
    return MaskRCNN(backbone, neck, *heads, proposals=8, max_detections=4)


def test_the_detector_takes_its_strides_from_the_backbone_and_pads_for_it():
    model, inputs = detector(Averages((8, 16))), (jnp.zeros((1, 45, 70, 3)), jnp.array([[45, 70]]))
    assert model.strides == (8, 16, 32)
    (found, _), _ = jax.eval_shape(model.init_with_output, KEY, *inputs)
    assert found.boxes.shape == (1, 4, 4)
    with pytest.raises(ValueError, match=r"strides double, got \(4, 8, 16, 16\)"):
        jax.eval_shape(detector(ResNet(18, output_stride=16)).init, KEY, *inputs)


def test_the_matcher_stretches_to_the_nearest_whole_patch():
    init = functools.partial(ANCNet(DINOv2(64, 1), None).init_with_output, train=False)
    volume, _ = jax.eval_shape(init, KEY, jnp.zeros((1, 32, 64, 3)), jnp.zeros((1, 28, 5, 3)))
    assert volume.shape == (1, 2, 5, 2, 1, 1)


def test_a_vits_last_layers_end_with_its_usual_map_and_bfloat16_products_only_round():
    images, plain = normal(0, 1, 28, 28, 3), DINOv2(64, 2)
    variables = plain.init(KEY, images, train=False)
    expected, several, rounded = (
        plain.clone(**options).apply(variables, images, train=False)[0]
        for options in ({}, {"last_layers": 2}, {"bfloat16_products": True})
    )
    assert (several.shape[-1], rounded.dtype) == (128, jnp.float32)
    assert_close(several[..., 64:], expected)
    assert 1e-4 < abs(rounded - expected).max() / abs(expected).max() < 2e-2
