"""From the `model` section of a config to a network."""

import functools

from ml_collections import ConfigDict

from freqjax.errors import InputError
from freqjax.layers import FreqFusion
from freqjax.models import FPN, FCNHead, FPNHead, ResNet, Segmenter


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


def make_segmenter(options: ConfigDict, backbone: ResNet, num_classes: int) -> Segmenter:
    """FCN or semantic FPN, with an auxiliary head on stage 3 if it has any features."""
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
