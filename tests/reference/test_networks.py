import functools

import jax

from freqjax import losses, ops, weights
from freqjax.models import FCNHead, ResNet, Segmenter
from freqjax.models.backbones.residual import ResidualBlock, Shift
from tests.checks import Vector, assert_close


def fcn(backbone, classes, features, aux_features, dropout=0.1):
    auxiliary = FCNHead(classes, aux_features, dropout, level=2, num_convs=1, concat_input=False)
    return Segmenter(backbone, FCNHead(classes, features, dropout), auxiliary_head=auxiliary)


def test_grc_bottleneck_matches_the_authors():
    vector = Vector("grc_bottleneck")
    block = ResidualBlock(32, bottleneck=True, dilations=(2, 2), shift=Shift())
    apply = functools.partial(block.apply, train=True, mutable="batch_stats")
    x = vector["in"]["x"]
    variables = vector.check_module(block, [x], lambda variables, x: {"y": apply(variables, x)[0]})
    after = weights.from_torch(block, vector["w"] | vector["after"], x)
    assert_close(jax.jit(apply)(variables, x)[1]["batch_stats"], after["batch_stats"])


def test_fcn_plus_matches_the_authors():
    vector = Vector("fcn_plus_tiny")
    backbone = ResNet(50, "v1c", 8, (4,), (2, 2), width=2, stem_width=8, blocks=(1, 1, 2, 2))
    model, labels = fcn(backbone, 5, 8, 6, dropout=0), vector.arrays["labels"]

    def apply(variables, image):
        outputs, _ = model.apply(variables, image, train=True, mutable="batch_stats")
        main, aux = (
            losses.cross_entropy(ops.resize(outputs[name], labels.shape[1:]), labels)
            for name in ("logits", "aux_logits")
        )
        return {**outputs, "loss": main + 0.4 * aux}

    vector.check_module(model, [vector["in"]["image"]], apply, tolerance=5)
