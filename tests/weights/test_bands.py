"""Pretrained weights for other bands and statistics, and for a backbone with new parts."""

import functools
import shutil

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freqjax import weights
from freqjax.models import ConvNeXt, DINOv2, ResNet
from freqjax.pixels import MEAN, STD
from freqjax.weights.backbones import adapt_to_bands, pretrained_shapes
from tests.checks import VECTORS, assert_close, normal
from tests.narrow import WHOLE

FILE = VECTORS / "backbones/convnext_atto.npz"
CONVNEXT = ConvNeXt("atto", (4, 6, 8, 10), (1, 1, 2, 1), num_stages=1)


def first_map(model, source, images):
    variables = weights.pretrained_backbone(model, source, bands=images.shape[-1])
    return jax.jit(functools.partial(model.apply, train=False))(variables, images)[0]


@given(st.integers(1, 40))
def test_each_colours_filter_is_shared_among_its_bands(bands):
    weight = normal(0, 2, 3, 2, 2)
    adapted = adapt_to_bands(weight, bands)
    assert_close(adapted.sum(axis=1), weight.sum(axis=1))
    for band in range(bands) if bands >= 3 else ():
        assert_close(adapted[:, band] * len(range(band % 3, bands, 3)), weight[:, band % 3])


@pytest.mark.parametrize(
    ("model", "source", "bands"),
    [
        (CONVNEXT, FILE, 1),
        (ResNet(50, width=4, num_stages=1, stride_in_1x1=True), WHOLE / "msra.pkl", 5),
    ],
)
def test_a_grey_image_has_the_same_features_in_any_number_of_bands(model, source, bands):
    grey = normal(0, 1, 8, 8, 1)
    assert_close(*(first_map(model, source, grey.repeat(n, -1)) for n in (bands, 3)))


def test_weights_that_have_the_bands_already_are_kept(tmp_path):
    own = normal(0, 4, 5, 4, 4)
    np.savez(tmp_path / "a.npz", **dict(np.load(FILE)) | {"stem.0.weight": own})
    loaded = weights.pretrained_backbone(CONVNEXT, tmp_path / "a.npz", bands=5)
    assert_close(loaded["params"]["stem_0"]["kernel"], own.transpose(2, 3, 1, 0), 0)
    with pytest.raises(ValueError, match=r"wrong shape: stem\.0\.weight"):
        weights.pretrained_backbone(CONVNEXT, tmp_path / "a.npz", bands=4)


def test_clip_weights_see_images_in_clips_normalisation(tmp_path):
    pixels = 128 + 40 * normal(0, 1, 8, 8, 3)
    theirs = (pixels / 255 - (0.48145466, 0.4578275, 0.40821073)) / (
        0.26862954,
        0.26130258,
        0.27577711,
    )
    source = shutil.copy(FILE, tmp_path / "convnext_atto.clip_laion2b.npz")
    assert_close(
        first_map(CONVNEXT, source, (pixels - MEAN) / STD), first_map(CONVNEXT, FILE, theirs)
    )


def test_merging_keeps_the_parts_that_have_no_pretrained_weights():
    model = DINOv2(64, 1, strides=(4, 8, 16))
    init = functools.partial(model.init, train=False)
    own = jax.eval_shape(init, jax.random.key(0), np.zeros((1, 16, 16, 3)))["params"]
    fresh, loaded = {"params": {"backbone": own, "head": 1}}, pretrained_shapes(model)
    merged = weights.merge_backbone(fresh, loaded)["params"]
    assert own.keys() - loaded["params"].keys() == {"stem"}
    assert merged == fresh["params"]
    assert merged["backbone"]["layernorm"]["bias"] is loaded["params"]["layernorm"]["bias"]
    with pytest.raises(ValueError, match="number of bands"):
        weights.merge_backbone(fresh, pretrained_shapes(model, 4))
