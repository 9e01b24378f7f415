"""A starting point for your own pairs of images with keypoints, on an accelerator.

python train.py --config=configs/correspondence.py --workdir=runs/mine --config.data.path=DIR

ANC-Net on a frozen ImageNet ResNet-50.
--config.model.backbone.name=convnext_tiny, or any name in docs/backbones.md, changes the backbone.
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("correspondence")
    config.augment.colour_jitter = True
    config.model.backbone.update(depth=50, weights="published", frozen_stages=3, frozen_norm=True)
    config.optimizer.update(
        name="adamw",
        learning_rate=6e-4,
        backbone_multiplier=0.05,
        weight_decay=0,
        clip_norm=1.0,
        schedule="cosine",
        warmup_steps=100,
    )
    config.train.update(steps=4000, batch_size=8, eval_every=500)
    return config
