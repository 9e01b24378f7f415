"""ConvNeXt against timm's, and DINOv2 against that of transformers."""

import functools
import json

import jax
import numpy as np
import pytest

from freqjax import weights
from freqjax.models import ConvNeXt, DINOv2
from tests.checks import VECTORS, assert_close

FOLDER = VECTORS / "backbones"
EXPECTED = np.load(FOLDER / "features.npz")


def features(model, source, family):
    apply = jax.jit(functools.partial(model.apply, train=False))
    image = EXPECTED[f"{family}/image"].astype(np.float32)
    return apply(weights.pretrained_backbone(model, source), image)


@pytest.mark.parametrize(("size", "stages"), [("atto", 4), ("xxlarge", 3)])
def test_narrow_convnext_matches_timm(size, stages):
    """timm's "atto" has convolutions for its MLP, and "xxlarge" has matrices and another epsilon.

    The stem's weights are so small that the epsilon matters.
    """
    model = ConvNeXt(size, (4, 6, 8, 10), (1, 1, 2, 1), num_stages=stages, normalise=False)
    levels = features(model, FOLDER / f"convnext_{size}.npz", "convnext")
    assert_close(levels, [EXPECTED[f"convnext_{size}/{n}"] for n in range(stages)])


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(("size", "tag"), [("atto", "d2_in1k"), ("tiny", "fb_in22k_ft_in1k")])
def test_pretrained_convnext_matches_timm(size, tag):
    name = f"convnext_{size}.{tag}"
    levels = features(ConvNeXt(size, normalise=False), f"timm/{name}", "convnext")
    assert_close([x[..., ::8] for x in levels], [EXPECTED[f"{name}/{n}"] for n in range(4)], 1e-4)


def test_narrow_dinov2_matches_transformers(tmp_path):
    random = np.random.RandomState(0)
    state = {
        key: random.standard_normal(shape) * (0.1 if len(shape) > 1 else 1)
        for key, shape in json.loads(str(EXPECTED["dinov2/shapes"])).items()
    }
    np.savez(tmp_path / "a.npz", **state)
    assert_close(features(DINOv2(128, 2), tmp_path / "a.npz", "dinov2"), [EXPECTED["dinov2/0"]])
