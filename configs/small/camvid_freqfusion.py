"""FreqFusion on a frozen DINOv2, for CamVid on a CPU.

python train.py --config=configs/small/camvid_freqfusion.py --workdir=runs/freqfusion \
    --config.data.path=DIR

Images are enlarged, because poles and signs are narrower than a patch. docs/results.md has the
scores and times.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.light_freqfusion()
    config.data.ignore_label = 11
    config.augment.update(base_size=(), scale_range=(1.0, 1.75))
    config.eval.base_size = (640, 480)
    config.loss.class_balance = 0.25
    config.train.update(steps=1800, batch_size=4, eval_every=0)
    return config
