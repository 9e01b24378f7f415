"""From a config to an ANC-Net."""

from typing import Any

from ml_collections import ConfigDict

from freqjax.config.networks.backbones import make_backbone
from freqjax.errors import InputError
from freqjax.layers import ANCHead
from freqjax.models import Adapter, ANCNet, Backbone


def make_matcher(config: ConfigDict, dtype: Any) -> ANCNet:
    """The whole network, with an adapter if `model.adapter_features` is not 0."""
    options, backbone = config.model, make_backbone(config, dtype)
    _check_sizes(config, backbone)
    return ANCNet(
        backbone,
        ANCHead(options.variant, options.symmetric, options.self_similarity, dtype),
        Adapter(options.adapter_features, dtype=dtype) if options.adapter_features else None,
    )


def _check_sizes(config: ConfigDict, backbone: Backbone) -> None:
    """The losses and the transfer of points assume that the cells cover an image evenly.

    `ANCNet` stretches images to the backbone's `size_multiple`. Where that is not a whole number
    of cells, the configured sizes must be.
    """
    stride = backbone.strides[-1]
    for key in ("augment.size", "eval.size") if backbone.size_multiple % stride else ():
        if any(side % stride for side in config[key]):
            raise InputError(
                f"Each side of {key} must be a multiple of {stride}, got {config[key]}."
            )
