"""Our own: ANC-Net with an adapter on a frozen DINOv2-B, on SPair-71k. It has not been trained.

python train.py --config=configs/full/anc_dinov2_spair.py --workdir=runs/anc_dinov2_spair \
    --config.data.path=DIR
python eval.py --workdir=runs/anc_dinov2_spair --split=test

DIR is the unpacked archive. With --config.model.variant=a it is the baseline.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.anc_dinov2()
    config.data.max_keypoints = 30
    config.augment.size = (350, 350)
    config.model.backbone.name = "dinov2_base"
    config.model.adapter_features = 256
    config.train.update(steps=13_335, batch_size=16, eval_every=1000)
    return config
