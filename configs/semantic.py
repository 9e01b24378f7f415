"""A starting point for your own images and masks, on any hardware.

python train.py --config=configs/semantic.py --workdir=runs/mine --config.data.path=DIR

FreqFusion on a frozen DINOv2. The classes come from the data. The run chooses its sizes, its batch
and its steps, unless you set them.
--config.model.backbone.name=convnext_tiny, or any name in docs/backbones.md, changes the backbone.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    return recipes.automatic(recipes.light_freqfusion())
