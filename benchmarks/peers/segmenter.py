"""segmentation_models.pytorch on PASCAL VOC 2007."""

from pathlib import Path
from typing import Any

import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

from benchmarks.peers.training import Peer, Recipe

_CLASSES, _VOID = 21, 255
_NORMALISE = v2.Compose(
    [
        v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


def make_peer(folder: Path, recipe: Recipe, device: str) -> Peer:
    """It trains on scaled, jittered crops as freqjax does."""
    model = _make_model(recipe).to(device, memory_format=torch.channels_last)
    side = round(recipe.size * 1.25)
    augment = v2.Compose(
        [
            v2.RandomResize(round(side * 0.6), round(side * 1.4)),
            v2.RandomCrop(
                recipe.size, pad_if_needed=True, fill={tv_tensors.Mask: _VOID, "others": 0}
            ),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.2, 0.2, 0.2),
            _NORMALISE,
        ]
    )
    dice = smp.losses.DiceLoss("multiclass", ignore_index=_VOID)

    def loss(batch: list[Any]) -> Any:
        images, masks = (torch.stack(x).to(device) for x in zip(*batch, strict=True))
        logits, labels = model(images.to(memory_format=torch.channels_last)), masks[:, 0].long()
        value = functional.cross_entropy(logits, labels, ignore_index=_VOID)
        return value + dice(logits.float().contiguous(), labels) if recipe.dice else value

    def score() -> float:
        """The mIoU over the labelled classes, with each image at 1.5 times the crop's side."""
        counts = np.zeros(_CLASSES**2, int)
        for image, mask in _split(folder, "val", _NORMALISE):
            shape = image.shape[1:]
            size = [round(x * side * 1.2 / min(shape) / 32) * 32 for x in shape]
            scaled = functional.interpolate(image[None].to(device), size, mode="bilinear")
            found = functional.interpolate(model(scaled), shape, mode="bilinear").argmax(1).cpu()
            pairs = (mask.long() * _CLASSES + found)[mask != _VOID]
            counts += np.bincount(pairs.numpy(), minlength=_CLASSES**2)
        table = counts.reshape(_CLASSES, _CLASSES)
        hits, labelled = table.diagonal(), table.sum(axis=1)
        return float(
            np.mean(hits[labelled > 0] / (labelled + table.sum(axis=0) - hits)[labelled > 0])
        )

    return Peer(model, model.encoder, _split(folder, "train", augment), loss, score)


def _make_model(recipe: Recipe) -> Any:
    width = recipe.features
    options: Any = {
        "FPN": {"decoder_pyramid_channels": width, "decoder_segmentation_channels": width},
        "Segformer": {"decoder_segmentation_channels": width},
        "DeepLabV3Plus": {"decoder_channels": width},
        "DPT": {
            "decoder_intermediate_channels": (width,) * 4,
            "decoder_fusion_channels": width,
            "dynamic_img_size": True,
            "patch_size": 16,  # timm resamples DINOv2's patches of 14, on which DPT fails.
        },
    }[recipe.decoder]
    build = getattr(smp, recipe.decoder)
    return build(f"tu-{recipe.encoder}", encoder_weights=True, classes=_CLASSES, **options)


def _split(folder: Path, name: str, transform: Any) -> Any:
    def transforms(image: Any, mask: Any) -> Any:
        return transform(tv_tensors.Image(image), tv_tensors.Mask(mask))

    return datasets.VOCSegmentation(folder, "2007", name, transforms=transforms)
