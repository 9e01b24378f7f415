"""From the `model` section of a config to a network."""

import functools

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from freqjax.layers import FreqFusion
from freqjax.models import FPN, FCNHead, FPNHead, ResNet, Segmenter


def make_backbone(options: ConfigDict) -> ResNet:
    """The ResNet. An "auto" dtype is bfloat16 on accelerators and float32 on the CPU."""
    automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    dtype = jnp.dtype(automatic if options.dtype == "auto" else options.dtype)
    fields = {key: value for key, value in options.backbone.items() if key != "weights"}
    return ResNet(**fields, dtype=dtype)


def make_segmenter(options: ConfigDict, num_classes: int) -> Segmenter:
    """FCN or semantic FPN, with an auxiliary head on stage 3 if it has any features."""
    backbone = make_backbone(options)
    common = {"num_classes": num_classes, "dropout": options.dropout, "dtype": backbone.dtype}
    auxiliary = None
    if options.aux_features:
        auxiliary = FCNHead(
            features=options.aux_features, level=2, num_convs=1, concat_input=False, **common
        )
    if options.head == "fcn":
        return Segmenter(
            backbone, FCNHead(features=options.head_features, **common), None, auxiliary
        )
    freqfusion = functools.partial(FreqFusion, **options.freqfusion)
    neck = FPN(
        options.neck_features,
        options.fusion,
        freqfusion,
        backbone.dilated_levels,
        dtype=backbone.dtype,
    )
    return Segmenter(backbone, FPNHead(features=options.head_features, **common), neck, auxiliary)
