"""Our own: FreqFusion on a fine-tuned DINOv2-B, on ADE20K. It has not been trained.

python train.py --config=configs/full/freqfusion_dinov2_ade20k.py \
    --workdir=runs/freqfusion_dinov2_ade20k --config.data.path=DIR

DIR holds ADEChallengeData2016/. With --config.model.fusion=bilinear it is the baseline.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.at_full_scale(recipes.light_freqfusion())
    config.data.num_classes = 150
    config.augment.update(crop_size=(512, 512), base_size=(2048, 512), scale_range=(0.5, 2.0))
    config.model.head_features = 256
    config.model.freqfusion.compressed_channels = 64
    config.train.update(steps=40_000, batch_size=16, checkpoint_every=2000, eval_every=4000)
    return config
