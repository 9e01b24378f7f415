"""A starting point for your own pairs of images with keypoints, on any hardware.

python train.py --config=configs/correspondence.py --workdir=runs/mine --config.data.path=DIR

ANC-Net with an adapter on a frozen DINOv2. The run chooses its size, its batch and its steps,
unless you set them.
--config.model.backbone.name=convnext_tiny, or any name in docs/backbones.md, changes the backbone.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.anc_dinov2()
    config.model.backbone.update(weights="published", frozen_stages=3, bfloat16_products=True)
    config.optimizer.backbone_multiplier = 0.05  # For a backbone with fewer frozen stages.
    config.train.eval_every = 500
    return recipes.automatic(config)
