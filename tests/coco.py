"""Small COCO folders, and a detector that trains on them in seconds."""

import json

import numpy as np
from PIL import Image

from freqjax.config import make_config

CATEGORIES = [{"id": 0, "name": "red"}, {"id": 7, "name": "blue"}, {"id": 2**40, "name": "green"}]
COLOURS = {0: (230, 30, 30), 7: (30, 30, 230), 2**40: (30, 230, 30)}


def draw(folder, count, seed=0):
    """Rectangles as polygons, on wide and tall images. The last image has none."""
    rng, images, annotations = np.random.default_rng(seed), [], []
    folder.mkdir(parents=True, exist_ok=True)
    for n in range(count):
        pixels = rng.integers(0, 40, (96, 80, 3) if n % 4 == 2 else (80, 96, 3), np.uint8)
        images.append(
            {
                "id": n * 2**33,
                "file_name": f"{n}.png",
                "height": pixels.shape[0],
                "width": pixels.shape[1],
            }
        )
        for corner in (0, 40) if n < count - 1 else ():
            (x, y), (w, h) = (
                (corner + rng.integers(0, 8, 2)).tolist(),
                rng.integers(22, 32, 2).tolist(),
            )
            category = CATEGORIES[len(annotations) % 3]["id"]
            pixels[y : y + h, x : x + w] = COLOURS[category]
            annotations.append(
                {"id": len(annotations), "image_id": images[-1]["id"], "category_id": category}
                | {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]], "bbox": [x, y, w, h]}
                | {"area": w * h, "iscrowd": 0}
            )
        Image.fromarray(pixels).save(folder / f"{n}.png")
    return {"images": images, "annotations": annotations, "categories": [*map(dict, CATEGORIES)]}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_folder(root):
    for seed, (split, count) in enumerate([("train2017", 12), ("val2017", 3)]):
        write(root / f"annotations/instances_{split}.json", draw(root / split, count, seed))
    return root


TINY = {
    "augment.short_sides": "56,64",
    "augment.long_side": "80",
    "model.backbone.depth": "18",
    "model.backbone.width": "8",
    "model.backbone.blocks": "1,1,1,1",
    "model.neck_features": "16",
    "model.rpn.anchor_size": "22",
    "model.rpn.samples": "32",
    "model.rpn.candidates": "30",
    "model.rpn.proposals": "30",
    "model.box.features": "32",
    "model.box.rois": "16",
    "model.box.foreground_rois": "6",
    "model.mask.features": "4",
    "model.mask.num_convs": "1",
    "model.mask.hidden_features": "32",
    "model.mask.size": "32",
    "model.mask.num_coefficients": "28",
    "optimizer.name": "adamw",
    "train.batch_size": "4",
}


def tiny_config(overrides):
    return make_config({"task": "instance"}, TINY | {k: str(v) for k, v in overrides.items()})
