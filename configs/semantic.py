"""A starting point for your own images and masks, on an accelerator.

python train.py --config=configs/semantic.py --workdir=runs/mine --config.data.path=DIR

Semantic FPN with FreqFusion on an ImageNet ResNet-50. The classes come from the data.
--config.model.backbone.name=convnext_tiny, or any name in docs/backbones.md, changes the backbone.
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("semantic")
    config.augment.update(crop_size=(512, 512), base_size=(2048, 512))
    config.model.backbone.update(depth=50, weights="published")
    config.loss.dice = 1.0
    config.optimizer.update(
        name="adamw",
        learning_rate=1e-3,
        backbone_multiplier=0.1,
        weight_decay=0.01,
        decay_kernels_only=True,
        warmup_steps=500,
    )
    config.train.update(steps=20_000, batch_size=16)
    return config
