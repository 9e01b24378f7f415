"""ANC-Net (d) on a frozen ResNet-101, on PF-PASCAL. Published: 86.1 PCK@0.1 on the test pairs.

python train.py --config=configs/paper/anc_r101_pf_pascal.py --workdir=runs/anc_r101 \
    --config.data.path=DIR
python eval.py --workdir=runs/anc_r101 --split=test

DIR holds PF-dataset-PASCAL/ and NC-Net's pair lists. The paper states neither its input size nor
its batch: 256 is what the authors' code comments say, and 16 is NC-Net's. It has not been trained
here.
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("correspondence")
    config.data.max_keypoints = 20
    config.augment.flip = False  # The training list has its own flips.
    config.model.backbone.update(depth=101, weights="timm/resnet101.tv_in1k", frozen_stages=3)
    config.optimizer.update(name="adamw", learning_rate=1e-3, weight_decay=0, schedule="constant")
    # 20 epochs of 2,940 pairs: ten with smoothing 5, five with 3, and five with none.
    config.train.update(steps=3675, batch_size=16, eval_every=184)
    return config
