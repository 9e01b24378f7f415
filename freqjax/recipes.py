"""The settings that several shipped configs share."""

from ml_collections import ConfigDict

from freqjax.config import default_config
from freqjax.config.automatic import CHOICES
from freqjax.config.reading import with_values

_OPENMMLAB = "https://download.openmmlab.com/pretrain/third_party"
_DETECTRON2 = "https://dl.fbaipublicfiles.com/detectron2/ImageNetPretrained"
_V1C = {
    50: f"{_OPENMMLAB}/resnet50_v1c-2cccc1ad.pth",
    101: f"{_OPENMMLAB}/resnet101_v1c-e67eebb6.pth",
}


def mmsegmentation(depth: int) -> ConfigDict:
    """Its usual ADE20K recipe on a ResNet-V1c: 160k SGD steps of sixteen 512^2 crops."""
    config = default_config("semantic")
    config.data.num_classes = 150
    config.augment.update(crop_size=(512, 512), base_size=(2048, 512))
    config.model.backbone.update(depth=depth, stem="v1c", weights=_V1C[depth])
    config.optimizer.update(name="sgd", learning_rate=0.01, end_rate=1e-4, weight_decay=5e-4)
    config.train.update(steps=160_000, batch_size=16, checkpoint_every=4000, eval_every=16_000)
    return config


def fcn_plus(depth: int, data: str) -> ConfigDict:
    """FCN at stride 8 with GRC in its last stage, on "ade20k", "cityscapes" or "voc"."""
    config = mmsegmentation(depth)
    config.model.backbone.update(output_stride=8, grc_stages=(4,))
    config.model.update(head="fcn", head_features=512, aux_features=256)
    config.eval.update(mode="slide", base_size=(2048, 512))
    if data == "ade20k":
        config.augment.base_size, config.train.steps = (1024, 320), 320_000
    elif data == "cityscapes":
        config.data.num_classes, config.train.steps = 19, 80_000
        config.augment.update(crop_size=(768, 768), base_size=(2048, 1024))
        config.eval.base_size = (2048, 1024)
    else:
        config.data.update(num_classes=21, train_split="trainaug")
        config.train.update(steps=40_000, eval_every=4000)
    return config


def dct_mask(depth: int, schedule: int) -> ConfigDict:
    """detectron2's COCO recipe on MSRA's ResNet, for a `schedule` of 1 or 3 times 90k steps."""
    config, steps = default_config("instance"), 90_000 * schedule
    config.data.update(num_classes=80, keep_empty=False, max_instances=100)
    config.eval.max_detections = 100
    config.model.backbone.update(
        depth=depth,
        weights=f"{_DETECTRON2}/MSRA/R-{depth}.pkl",
        stride_in_1x1=True,
        frozen_stages=1,
        frozen_norm=True,
    )
    drops = {1: (60_000, 80_000), 3: (210_000, 250_000)}[schedule]
    config.optimizer.update(
        name="sgd",
        learning_rate=0.02,
        weight_decay=1e-4,
        schedule="steps",
        milestones=tuple(drop / steps for drop in drops),
        warmup_steps=1000,
    )
    config.train.update(steps=steps, batch_size=16, checkpoint_every=2500, eval_every=10_000)
    return config


def anc_net() -> ConfigDict:
    """ANC-Net's own: a frozen ResNet-101, and Adam for 20 epochs of PF-PASCAL's 2,940 pairs."""
    config = default_config("correspondence")
    config.data.max_keypoints = 20
    config.augment.flip = False  # The training list has its own flips.
    config.model.backbone.update(depth=101, weights="timm/resnet101.tv_in1k", frozen_stages=3)
    config.optimizer.update(name="adamw", learning_rate=1e-3, weight_decay=0, schedule="constant")
    config.train.update(steps=3675, batch_size=16, eval_every=184)
    return config


def anc_dinov2() -> ConfigDict:
    """Our own: ANC-Net's head and an adapter on a frozen DINOv2, with more augmentation."""
    config = default_config("correspondence")
    config.augment.update(size=(224, 224), crop=0.2, colour_jitter=True)
    config.model.backbone.name = "dinov2_small"
    config.model.adapter_features = 128
    config.optimizer.update(
        name="adamw",
        learning_rate=1e-3,
        weight_decay=0,
        clip_norm=1.0,
        schedule="cosine",
        warmup_steps=100,
    )
    return config


def _on_dinov2(task: str, learning_rate: float, warmup_steps: int) -> ConfigDict:
    """A frozen DINOv2-S and AdamW. Any other backbone trains at a tenth of the head's rate."""
    config = default_config(task)
    config.model.backbone.update(
        name="dinov2_small", weights="published", last_layers=4, bfloat16_products=True
    )
    config.optimizer.update(
        name="adamw",
        learning_rate=learning_rate,
        backbone_multiplier=0.1,
        weight_decay=0.05,
        decay_kernels_only=True,
        schedule="cosine",
        warmup_steps=warmup_steps,
    )
    return config


def light_freqfusion() -> ConfigDict:
    """Our own: FreqFusion enlarges DINOv2's features, guided by a light stem on the image."""
    config = _on_dinov2("semantic", learning_rate=3e-3, warmup_steps=30)
    config.augment.update(crop_size=(256, 256), base_size=(768, 384), scale_range=(0.5, 1.2))
    config.model.update(head="light", head_features=64, fusion="freqfusion")
    config.model.freqfusion.update(
        compressed_channels=32, feature_resample=False, code_length=3, centred_window=True
    )
    config.loss.dice = 1.0
    return config


def conv_dct_mask() -> ConfigDict:
    """Our own: a narrow Mask R-CNN on DINOv2, whose DCT head has no dense layers."""
    config = _on_dinov2("instance", learning_rate=1e-3, warmup_steps=100)
    config.augment.colour_jitter = True
    config.model.backbone.frozen_norm = True  # For a backbone with BatchNorm: batches are small.
    config.model.neck_features = 64
    config.model.rpn.anchor_size = 24
    config.model.box.features = 256
    config.model.mask.update(head="conv_dct", features=64)
    return config


def at_full_scale(config: ConfigDict) -> ConfigDict:
    """Puts one of our recipes on DINOv2-B, and trains all its layers, the earlier ones slower."""
    config.model.backbone.update(name="dinov2_base", frozen_stages=-1, bfloat16_products=False)
    config.optimizer.update(learning_rate=4e-4, layer_decay=0.9, warmup_steps=1000, clip_norm=1.0)
    return config


def automatic(config: ConfigDict) -> ConfigDict:
    """`config`, with its sizes, batch and steps left for the run to choose."""
    return with_values(config, dict.fromkeys(CHOICES[config.task]))
