"""A starting point for your own COCO-format data, on an accelerator.

python train.py --config=configs/instance.py --workdir=runs/mine --config.data.path=DIR

DCT-Mask R-CNN on an ImageNet ResNet-50. The classes and the caps come from the data.
--config.model.backbone.name=convnext_tiny, or any name in docs/backbones.md, changes the backbone.
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("instance")
    config.model.backbone.update(depth=50, weights="published", frozen_stages=1, frozen_norm=True)
    config.optimizer.update(
        name="adamw",
        learning_rate=2e-4,
        backbone_multiplier=0.25,
        weight_decay=0.05,
        decay_kernels_only=True,
        schedule="cosine",
        warmup_steps=500,
    )
    config.train.update(steps=10_000, batch_size=8)
    return config
