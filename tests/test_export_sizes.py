"""An exported program agrees with the predictor at any size that it accepts."""

import inspect

import flax.linen as nn
import jax
import numpy as np
import pytest

from freqjax import engine
from freqjax.config.tasks import without_data
from freqjax.data.geometry import pad_to
from freqjax.models import Detections
from tests import coco, pairs
from tests.folders import tiny_config
from tests.reopen import around


class Global(nn.Module):
    """Logits at stride 8 that depend on the whole padded tile, as GRC's and GroupNorm's do."""

    def __call__(self, images, *, train):
        pooled = nn.avg_pool(images, (8, 8), (8, 8))
        return {"logits": pooled - 3 * pooled.mean((1, 2), keepdims=True) + pooled[:, ::-1]}


def task_with(**options):
    return around(Global(), tiny_config({f"eval.{k}": v for k, v in options.items()}))


@pytest.mark.parametrize(
    ("options", "size", "least", "promise"),
    [
        ({}, (90, 75), (1, 1), "at most 90 high and 75 wide"),
        ({"flip": True, "window": "32,48"}, (24, 100), (1, 1), "at most 24 high"),
        ({}, (16, 24), (1, 1), "padded to 32x32"),
        ({"mode": "whole", "flip": True}, (100, 40), (65, 1), "65 to 100 high and 1 to 40 wide"),
        ({"mode": "whole", "multiple": 16}, (48, 80), (48, 80), "exactly 48 high"),
    ],
)
def test_the_semantic_program_gives_the_predictors_labels(options, size, least, promise):
    task, rng = task_with(**options), np.random.default_rng(0)
    extents = np.array([size, least, *rng.integers(least, size, (6, 2), endpoint=True)], np.int32)
    images = [rng.integers(0, 256, (*extent, 3), np.uint8) for extent in extents]
    program, _ = task.program({}, size, len(images))
    found = jax.jit(program)(np.stack([pad_to(x, size, 99) for x in images]), extents)["labels"]
    expected = task.predictor({}, engine.make_mesh())(images)
    for ours, theirs in zip(np.asarray(found), expected, strict=True):
        np.testing.assert_array_equal(ours[: len(theirs), : theirs.shape[1]], theirs)
    assert promise in inspect.getdoc(program)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"scales": "1,2"}, "eval.scales=1"),
        ({"base_size": "256,48"}, "--size=48,48"),
        ({"multiple": 64}, "eval.multiple=64"),
    ],
)
def test_a_size_that_the_predictor_would_scale_is_refused(options, fix):
    with pytest.raises(ValueError, match=fix):
        task_with(**options).program({}, (96, 96), 1)


@pytest.mark.parametrize(
    ("helper", "fix"), [(coco, "eval.short_side=128"), (pairs, "eval.size=128,128")]
)
def test_the_other_tasks_refuse_it_too(helper, fix):
    config = helper.tiny_config({})
    with pytest.raises(ValueError, match=fix):
        without_data(config).program({}, (128, 128), 1)


def test_a_detector_pads_a_scaled_image_to_its_canvas(monkeypatch):
    task = without_data(coco.tiny_config({}))
    image = np.random.default_rng(0).integers(0, 256, (64, 80, 3), np.uint8)
    (canvas, extent), _ = task.predictor({}, engine.make_mesh())._place(image, None)

    def echo(model, variables, images, extents):
        return Detections(*[images] * len(Detections._fields)), np.zeros((1, 1, 28), np.float32)

    monkeypatch.setattr("freqjax.tasks.instance.task.forward", echo)
    program, _ = task.program({}, (64, 80), 1)
    np.testing.assert_array_equal(program(image[None], extent[None])["boxes"][0], canvas)
    assert "1 to 64 high and 65 to 80 wide" in inspect.getdoc(program)
