"""From the `model` section of a config to a network."""

from typing import Any

from ml_collections import ConfigDict

from freqjax.errors import InputError
from freqjax.models import FPN, MSCAN, FCNHead, FPNHead, HamHead, ResNet, Segmenter, UPerHead
from freqjax.tasks.fusion import freqfusion_with


def check_grc_grid(backbone: ResNet, crop_size: tuple[int, int]) -> None:
    """Refuses a grid finer than the map it cuts, on which the shift would do nothing."""
    for stage in backbone.grc_stages:
        stride = min(2 ** (stage + 1), backbone.output_stride)
        size = tuple(-(-side // stride) for side in crop_size)
        if any(side < patches for side, patches in zip(size, backbone.grc_grid, strict=True)):
            raise InputError(
                f"Stage {stage} sees a crop as {size}, smaller than model.backbone.grc_grid "
                f"{backbone.grc_grid}. Use a coarser grid or a larger augment.crop_size."
            )


def make_segmenter(options: ConfigDict, backbone: ResNet | MSCAN, num_classes: int) -> Segmenter:
    """With an auxiliary head on stage 3 if it has any features."""
    common = {"num_classes": num_classes, "dropout": options.dropout, "dtype": backbone.dtype}
    auxiliary = None
    if options.aux_features:
        auxiliary = FCNHead(
            features=options.aux_features, level=2, num_convs=1, concat_input=False, **common
        )
    fusing = {"fusion": options.fusion, "freqfusion": freqfusion_with(**options.freqfusion)}
    pyramid: dict[str, Any] = fusing | {"dilated_levels": backbone.dilated_levels}
    head, own = {
        "fcn": (FCNHead, {}),
        "fpn": (FPNHead, {}),
        "uper": (UPerHead, pyramid),
        "ham": (HamHead, fusing | options.ham.to_dict()),
    }[options.head]
    neck = FPN(options.neck_features, dtype=backbone.dtype, **pyramid) if head is FPNHead else None
    return Segmenter(
        backbone, head(features=options.head_features, **common, **own), neck, auxiliary
    )
