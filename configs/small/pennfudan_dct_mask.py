"""DCT-Mask R-CNN with our convolutional head, on a ResNet-18, for Penn-Fudan on a CPU.

python train.py --config=configs/small/pennfudan_dct_mask.py --workdir=runs/dct_mask \
    --config.data.path=DIR

docs/results.md has the scores and times.
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("instance")
    config.augment.update(
        short_sides=tuple(range(192, 321, 16)),
        long_side=448,
        crop_size=(256, 320),
        colour_jitter=True,
    )
    config.eval.short_side = 256

    config.model.backbone.update(
        depth=18, weights="timm/resnet18.a1_in1k", frozen_stages=1, frozen_norm=True
    )
    config.model.neck_features = 64
    config.model.rpn.update(anchor_size=24, samples=128, candidates=200, proposals=200)
    config.model.box.update(features=256, rois=96, foreground_rois=24)
    config.model.mask.update(head="conv_dct", features=64)

    config.optimizer.update(
        name="adamw",
        learning_rate=1e-3,
        backbone_multiplier=0.3,
        weight_decay=0.05,
        schedule="cosine",
        warmup_steps=100,
    )
    config.train.update(steps=3200, batch_size=2, eval_every=0)
    return config
