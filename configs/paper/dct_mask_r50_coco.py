"""DCT-Mask R-CNN, ResNet-50 FPN, on COCO 2017 with the 1x schedule. Published: 36.5 mask AP.

python train.py --config=configs/paper/dct_mask_r50_coco.py --workdir=runs/dct_mask_r50 \
    --config.data.path=DIR

DIR holds annotations/, train2017/ and val2017/. The paper starts from MSRA's ResNet-50, and this
from torchvision's. It has not been trained here. With --config.model.mask.head=grid it is the
Mask R-CNN baseline (published: 35.2).
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("instance")
    config.data.update(num_classes=80, keep_empty=False, max_instances=100)
    config.eval.max_detections = 100
    config.model.backbone.update(
        depth=50, weights="timm/resnet50.tv_in1k", frozen_stages=1, frozen_norm=True
    )
    config.optimizer.update(
        name="sgd",
        learning_rate=0.02,
        weight_decay=1e-4,
        schedule="steps",
        milestones=(60 / 90, 80 / 90),
        warmup_steps=1000,
    )
    config.train.update(steps=90_000, batch_size=16, checkpoint_every=2500, eval_every=10_000)
    return config
