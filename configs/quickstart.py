"""FreqFusion and GRC in one small network, on generated shapes. Needs no download.

python train.py --config=configs/quickstart.py --workdir=runs/demo
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("semantic")
    config.data.path = "generated:shapes"
    config.augment.crop_size = (64, 64)
    config.augment.scale_range = (0.85, 1.25)

    config.model.backbone.update(
        depth=18, width=16, blocks=(1, 1, 1, 1), grc_stages=(4,), grc_grid=(2, 2)
    )
    config.model.update(neck_features=32, head_features=32, fusion="freqfusion")
    config.model.freqfusion.compressed_channels = 16

    config.optimizer.update(name="adamw", learning_rate=5e-3, weight_decay=0.01, warmup_steps=20)
    config.train.update(steps=600, batch_size=16, eval_every=200)
    return config
