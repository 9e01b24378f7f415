"""FreqFusion on a frozen DINOv2, for PASCAL VOC on a CPU.

python train.py --config=configs/small/voc_freqfusion.py --workdir=runs/voc --config.data.path=DIR

docs/results.md has the scores and times.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.light_freqfusion()
    config.train.update(steps=800, batch_size=8, eval_every=0)
    return config
