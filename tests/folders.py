"""Small data folders, and a config that trains on them in seconds."""

import numpy as np
from PIL import Image

from freqjax.config import make_config


def write_example(root, split, name, size=(24, 32), seed=0):
    """Bands of classes 0 to 2, each in its own colour channel, under a void first row."""
    rng = np.random.default_rng(seed)
    labels = np.tile((np.arange(size[1]) * 3 // size[1] + seed) % 3, (size[0], 1)).astype(np.uint8)
    image = (200 * np.eye(3)[labels] + rng.integers(0, 40, (*size, 3))).astype(np.uint8)
    labels[0] = 255
    for folder, array in (("images", image), ("masks", labels)):
        path = root / folder / split / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(path)
    return image, labels


def write_folder(root):
    for split, count in (("train", 6), ("val", 3)):
        for n in range(count):
            write_example(root, split, f"{split}{n}", (24 + 5 * n, 32 + n), seed=n)
    (root / "classes.txt").write_text("red\ngreen\nblue\n")
    return root


TINY = {
    "augment.crop_size": "32,32",
    "model.backbone.depth": "18",
    "model.backbone.width": "8",
    "model.backbone.blocks": "1,1,1,1",
    "model.backbone.output_stride": "8",
    "model.backbone.grc_stages": "4",
    "model.backbone.grc_grid": "2,2",
    "model.head": "fcn",
    "model.head_features": "8",
    "model.aux_features": "4",
    "optimizer.name": "adamw",
    "train.batch_size": "4",
}


def tiny_config(overrides):
    return make_config({"task": "semantic"}, TINY | {k: str(v) for k, v in overrides.items()})
