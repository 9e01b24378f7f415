"""torchvision's Mask R-CNN on a COCO-format data set of one class."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from pycocotools import cocoeval
from pycocotools import mask as coco_masks
from torchvision import datasets, ops
from torchvision.models import detection
from torchvision.transforms import v2

from benchmarks.peers.training import Peer, Recipe


class _Pyramid(torch.nn.Module):
    """A timm encoder under torchvision's FPN."""

    def __init__(self, name: str, features: int) -> None:
        super().__init__()
        self.body = timm.create_model(
            name, pretrained=True, features_only=True, out_indices=(-4, -3, -2, -1)
        )
        timm.utils.freeze(self.body, [name for name, _ in self.body.named_children()][:2])
        self.body = timm.layers.freeze_batch_norm_2d(self.body)
        self.out_channels, extra = features, ops.feature_pyramid_network.LastLevelMaxPool()
        self.fpn = ops.FeaturePyramidNetwork(self.body.feature_info.channels(), features, extra)

    def forward(self, images: Any) -> Any:
        levels = self.body(images.contiguous(memory_format=torch.channels_last))
        return self.fpn({str(index): x for index, x in enumerate(levels)})


def make_peer(folder: Path, recipe: Recipe, device: str) -> Peer:
    """Its heads and its numbers of boxes are cut down for a CPU, as freqjax's are."""
    model = _make_model(recipe).to(device)
    to_float = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    augment = v2.Compose([*to_float, v2.RandomHorizontalFlip(), v2.ColorJitter(0.2, 0.2, 0.2)])
    validation = _split(folder, "val", v2.Compose(to_float))

    def loss(batch: list[Any]) -> Any:
        keys = "boxes", "labels", "masks"
        targets = [{key: target[key].to(device) for key in keys} for _, target in batch]
        return sum(model([image.to(device) for image, _ in batch], targets).values())

    def score() -> float:
        """The mask AP."""
        model.transform.min_size, results = (recipe.size,), []
        for image, target in (validation[index] for index in range(len(validation))):
            found = {key: x.cpu().numpy() for key, x in model([image.to(device)])[0].items()}
            for mask, confidence in zip(found["masks"], found["scores"], strict=True):
                encoded = coco_masks.encode(np.asfortranarray(mask[0] > 0.5))
                entry = {"image_id": target["image_id"], "category_id": 1, "score": confidence}
                results.append(entry | {"segmentation": encoded})
        model.transform.min_size = _short_sides(recipe)
        return _mask_ap(validation.coco, results) if results else 0.0

    return Peer(model, model.backbone.body, _split(folder, "train", augment), loss, score)


def _short_sides(recipe: Recipe) -> tuple[int, ...]:
    return tuple(range(recipe.size * 3 // 4, recipe.size * 5 // 4 + 1, 16))


def _make_model(recipe: Recipe) -> Any:
    width, sizes = recipe.features, tuple((24 * 2**level,) for level in range(5))
    return detection.MaskRCNN(
        _Pyramid(recipe.encoder, width),
        min_size=_short_sides(recipe),
        max_size=recipe.size * 7 // 4,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(sizes, ((0.5, 1.0, 2.0),) * 5),
        rpn_pre_nms_top_n_train=200,
        rpn_pre_nms_top_n_test=200,
        rpn_post_nms_top_n_train=200,
        rpn_post_nms_top_n_test=200,
        rpn_batch_size_per_image=128,
        box_head=detection.faster_rcnn.TwoMLPHead(width * 7**2, 256),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(256, 2),
        box_batch_size_per_image=96,
        mask_head=detection.mask_rcnn.MaskRCNNHeads(width, (width,) * 4, 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(width, width, 2),
    )


def _split(folder: Path, name: str, transforms: Any) -> Any:
    listing = folder / f"annotations/instances_{name}.json"
    with contextlib.redirect_stdout(io.StringIO()):
        data = datasets.CocoDetection(folder / "images" / name, str(listing), transforms=transforms)
    return datasets.wrap_dataset_for_transforms_v2(data, ("image_id", "boxes", "labels", "masks"))


def _mask_ap(truth: Any, results: list[Any]) -> float:
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = cocoeval.COCOeval(truth, truth.loadRes(results), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0])
