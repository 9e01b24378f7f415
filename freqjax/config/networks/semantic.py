"""From a config to a network for semantic segmentation."""

from typing import Any

from ml_collections import ConfigDict

from freqjax.config.networks.backbones import make_backbone
from freqjax.config.networks.fusion import freqfusion_with
from freqjax.errors import InputError
from freqjax.models import FPN, FCNHead, FPNHead, HamHead, LightHead, Segmenter, UPerHead


def make_segmenter(config: ConfigDict, num_classes: int, dtype: Any) -> Segmenter:
    """The whole network. `model.aux_features` adds an auxiliary head on the third map."""
    options, backbone = config.model, make_backbone(config, dtype)
    _check_grc_grid(config, backbone.strides)
    common = {"num_classes": num_classes, "dropout": options.dropout, "dtype": dtype}
    auxiliary = None
    if options.aux_features:
        level = min(2, len(backbone.strides) - 1)
        auxiliary = FCNHead(
            features=options.aux_features, level=level, num_convs=1, concat_input=False, **common
        )
    fusing = {"fusion": options.fusion, "freqfusion": freqfusion_with(**options.freqfusion)}
    pyramid: dict[str, Any] = fusing | {"strides": backbone.strides}
    head, own = {
        "fcn": (FCNHead, {}),
        "fpn": (FPNHead, {}),
        "uper": (UPerHead, pyramid),
        "light": (LightHead, pyramid | options.light.to_dict()),
        "ham": (HamHead, fusing | options.ham.to_dict()),
    }[options.head]
    neck = FPN(options.neck_features, dtype=dtype, **pyramid) if head is FPNHead else None
    return Segmenter(
        backbone, head(features=options.head_features, **common, **own), neck, auxiliary
    )


def _check_grc_grid(config: ConfigDict, strides: tuple[int, ...]) -> None:
    """Refuses a grid finer than the map that it cuts, on which the shift would do nothing."""
    options = config.model.backbone
    for stage in options.grc_stages:
        size = tuple(-(-side // strides[stage - 1]) for side in config.augment.crop_size)
        if any(side < patches for side, patches in zip(size, options.grc_grid, strict=True)):
            raise InputError(
                f"Stage {stage} sees a crop as {size}, smaller than model.backbone.grc_grid "
                f"{options.grc_grid}. Use a coarser grid or a larger augment.crop_size."
            )
