"""Our own: the convolutional DCT head on a fine-tuned DINOv2-B, on COCO. It has not been trained.

python train.py --config=configs/full/dct_mask_dinov2_coco.py \
    --workdir=runs/dct_mask_dinov2_coco --config.data.path=DIR

DIR holds annotations/, train2017/ and val2017/. With --config.model.mask.head=grid it is the
baseline.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.at_full_scale(recipes.conv_dct_mask())
    config.data.update(num_classes=80, keep_empty=False, max_instances=100)
    config.eval.max_detections = 100
    config.model.neck_features = config.model.mask.features = 256
    config.model.rpn.anchor_size, config.model.box.features = 32, 1024
    config.train.update(steps=90_000, batch_size=16, checkpoint_every=2500, eval_every=10_000)
    return config
