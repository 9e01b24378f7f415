"""ANC-Net with an adapter on a frozen DINOv2, for PF-PASCAL on a CPU.

python train.py --config=configs/small/pf_pascal_anc_dinov2.py --workdir=runs/pf_pascal_anc_dinov2 \
    --config.data.path=DIR

docs/results.md has the scores and times.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.anc_dinov2()
    config.train.update(steps=4000, batch_size=1, eval_every=0)
    return config
