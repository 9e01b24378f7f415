"""ANC-Net (d) with an adapter on a frozen DINOv2, on PF-PASCAL. The paper has no such run.

python train.py --config=configs/paper/anc_dinov2_pf_pascal.py --workdir=runs/anc_dinov2_pf_pascal \
    --config.data.path=DIR
python eval.py --workdir=runs/anc_dinov2_pf_pascal --split=test

DIR holds PF-dataset-PASCAL/ and NC-Net's pair lists. The backbone is from the Hugging Face hub. It
is pf_pascal_anc_dinov2 with 25x25 cells and the paper's 20 epochs.
"""

from ml_collections import ConfigDict

from freqjax import recipes


def get_config() -> ConfigDict:
    config = recipes.anc_dinov2()
    config.data.max_keypoints = 20
    config.augment.size = (350, 350)
    config.train.update(steps=3675, batch_size=16, eval_every=184)
    return config
