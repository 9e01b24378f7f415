"""A backbone's name alone, in each starter config."""

import functools

import jax
import numpy as np
import pytest

from freqjax.config import make_config, read_config
from freqjax.config.networks.backbones import (
    BACKBONES,
    make_backbone,
    resolved_keys,
    weights_source,
)
from freqjax.config.networks.correspondence import make_matcher
from freqjax.config.networks.instance import make_detector
from freqjax.config.tasks import TASKS, without_data


def keys(options):
    return {f"model.backbone.{key}": str(value) for key, value in options.items()}


def bare(task="semantic", **options):
    return make_config({"task": task}, keys(options))


def starter(task="semantic", **options):
    return read_config(task, keys(options))


@pytest.mark.parametrize("task", TASKS)
def test_every_name_suits_the_starter_config_and_brings_its_weights(task):
    sources = set()
    for name in BACKBONES:
        config = starter(task, name=name)
        strides = without_data(config).model.backbone.strides
        assert strides[-1] in {"semantic": (16, 32), "instance": (32,)}.get(task, (14, 16))
        sources.add(weights_source(config))
    assert len(sources - {""}) == len(BACKBONES)


@pytest.mark.parametrize(
    ("config", "source", "frozen"),
    [
        (bare(), "", -1),
        (bare(name="mscan_t"), "", -1),
        (bare(name="convnext_tiny"), "timm/convnext_tiny.fb_in22k_ft_in1k", -1),
        (bare(name="convnext_tiny", weights=""), "", -1),
        (bare("correspondence", name="dinov2_small"), "facebook/dinov2-small", 4),
        (bare(name="dinov2_base", weights="a.pth", frozen_stages=-1), "a.pth", -1),
        (starter(), "facebook/dinov2-small", 4),
        (starter(name="resnet"), "timm/resnet50.tv_in1k", -1),
        (starter("instance", name="resnet", depth=18), "timm/resnet18.a1_in1k", -1),
    ],
)
def test_the_table_fills_in_what_the_config_leaves_open(config, source, frozen):
    assert resolved_keys(config) == {"weights": source, "frozen_stages": frozen}


def test_the_correspondence_starter_freezes_a_whole_vit_and_two_stages_leave_a_third():
    def trained(**options):
        model = make_backbone(starter("correspondence", name="dinov2_small", **options), None)
        return [n for n in range(12) if not model.is_frozen((f"encoder_layer_{n}",))]

    assert (trained(), trained(frozen_stages=2)) == ([], [8, 9, 10, 11])


def test_a_vits_stem_trains_as_the_head_does():
    task = without_data(starter(name="dinov2_small", frozen_stages=3))
    parts = ("stem", "encoder_layer_8", "encoder_layer_9")
    assert [task.role(("backbone", part, "x")) for part in parts] == ["head", "frozen", "backbone"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: weights_source(starter(name="resnet", width=8)),
            "No published .*resnet with .*width=8",
        ),
        (lambda: weights_source(bare(name="convnext_tiny", blocks="1,1,1,1")), "No published"),
        (lambda: make_backbone(bare(name="convnext_tiny", depth=18), None), "has no .*depth"),
        (lambda: make_backbone(starter(depth=18), None), "backbone.name to one .* such as resnet"),
        (lambda: starter(name="resnet", last_layers=2), "it is for DINOv2"),
        (lambda: make_backbone(bare(blocks="1,1"), None), r"backbone\.blocks needs a number"),
        (lambda: make_detector(bare("instance", output_stride=16), 1, None), "must be 32"),
        (lambda: starter(name="convnext_tiny", frozen_norm=True), "has no BatchNorm"),
        (lambda: starter(name="dinov2_small", drop_path=0.2), "freezes whole"),
    ],
)
def test_keys_that_do_not_suit_the_backbone_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_dilated_resnet_gives_the_matcher_a_finer_grid():
    model = make_matcher(bare("correspondence", output_stride=8, blocks="1,1,1,1"), None)
    init = functools.partial(model.backbone.init_with_output, train=False)
    levels, _ = jax.eval_shape(init, jax.random.key(0), np.zeros((1, 32, 32, 3)))
    assert (model.backbone.strides, levels[-1].shape[1]) == ((4, 8, 8), 4)
