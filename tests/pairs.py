"""Small folders of image pairs, and a matcher that trains on them in seconds."""

import numpy as np
from PIL import Image

from freqjax.config import make_config

HEADER = "source_image,target_image,source_x,source_y,target_x,target_y,class"


def draw(root, count, seed=0):
    """The rows of a pair list. Each target is its source moved by a quarter, at another size."""
    rng, rows = np.random.default_rng(seed), []
    (root / "images").mkdir(parents=True, exist_ok=True)
    for n in range(count):
        scene = Image.fromarray(rng.integers(0, 256, (5, 5, 3), np.uint8)).resize((80, 80), 0)
        names = f"images/{seed}-{n}a.png", f"images/{seed}-{n}b.png"
        scene.crop((0, 0, 64, 64)).save(root / names[0])
        scene.crop((16, 0, 80, 64)).resize((96, 32), 0).save(root / names[1])
        for x, y in rng.uniform((24, 8), (56, 56), (3 + n % 2, 2)).round(1):
            kind = ("cat", "dog")[n % 2]
            rows.append(f"{names[0]},{names[1]},{x},{y},{(x - 16) * 1.5:.2f},{y / 2},{kind}")
    return rows


def write(path, rows):
    path.write_text("\n".join([HEADER, *rows]) + "\n")


def write_folder(root):
    """The last of the five validation pairs is a training pair."""
    train = draw(root, 8)
    write(root / "train.csv", train)
    write(root / "val.csv", draw(root, 4, seed=1) + train[:3])
    return root


TINY = {
    "augment.size": "64,64",
    "model.backbone.depth": "18",
    "model.backbone.width": "4",
    "model.backbone.blocks": "1,1,1,1",
    "optimizer.name": "adamw",
    "train.batch_size": "4",
}


def tiny_config(overrides):
    return make_config({"task": "correspondence"}, TINY | {k: str(v) for k, v in overrides.items()})
