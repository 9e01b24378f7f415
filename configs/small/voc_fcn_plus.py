"""FCN+ with our gated shift, on an ImageNet ResNet-18, for PASCAL VOC on a CPU.

python train.py --config=configs/small/voc_fcn_plus.py --workdir=runs/voc_fcn_plus \
    --config.data.path=DIR

docs/results.md has the scores and times.
"""

from ml_collections import ConfigDict

from freqjax.config import default_config


def get_config() -> ConfigDict:
    config = default_config("semantic")
    config.augment.update(crop_size=(256, 256), base_size=(512, 256), scale_range=(0.6, 1.4))
    config.eval.mode = "whole"

    config.model.backbone.update(
        depth=18,
        weights="timm/resnet18.a1_in1k",
        output_stride=16,
        grc_stages=(4,),
        grc_gate=True,
        frozen_stages=1,
    )
    config.model.update(head="fcn", head_features=128)

    config.loss.dice = 1.0
    config.optimizer.update(
        name="adamw",
        learning_rate=2e-3,
        backbone_multiplier=0.3,
        weight_decay=0.05,
        decay_kernels_only=True,
        schedule="cosine",
        warmup_steps=30,
    )
    config.train.update(steps=1000, batch_size=8, eval_every=0)
    return config
