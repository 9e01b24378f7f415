"""One generated data set of rectangles, written in each format as its tools write it."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from freqjax.data.published import VOC_COLOURS

HEIGHT, WIDTH = 48, 64
_CLASSES = ("leaf", "seed")
_CVAT_COLOURS = np.array([(0, 0, 0), (250, 50, 80), (50, 183, 250)], np.uint8)


@dataclasses.dataclass(frozen=True)
class Scene:
    """An `image` [H, W, 3] with objects: `boxes` [N, 4] as (x0, y0, x1, y1), and `classes` [N]."""

    split: str
    name: str
    image: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        """uint8 [H, W]: each object's number, from 1."""
        numbers = np.zeros((HEIGHT, WIDTH), np.uint8)
        for number, (x0, y0, x1, y1) in enumerate(self.boxes, start=1):
            numbers[y0:y1, x0:x1] = number
        return numbers

    @property
    def labels(self) -> np.ndarray:
        """uint8 [H, W]: each object's class plus 1, on a background of 0."""
        return np.array([0, *self.classes + 1], np.uint8)[self.numbers]

    def outlines(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each object's class and corners [4, 2]."""
        corners = self.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        return zip(self.classes.tolist(), corners, strict=True)


@dataclasses.dataclass(frozen=True)
class DataSet:
    """`counts` has the number of images in each split, and `objects` that in each image."""

    counts: Mapping[str, int]
    classes: tuple[str, ...]
    objects: int

    def scenes(self, *splits: str) -> Iterator[Scene]:
        """Those of some splits, or of all. No two objects touch."""
        for split in splits or self.counts:
            for n in range(self.counts[split]):
                rng = np.random.default_rng([len(split), n])
                starts = rng.integers(1, 6, (self.objects, 2))
                starts[:, 0] += 20 * np.arange(self.objects)
                boxes = np.hstack([starts, starts + rng.integers(8, (14, 40), starts.shape)])
                classes = (n + np.arange(self.objects)) % len(self.classes)
                image = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
                yield Scene(split, f"{split[0]}{n:06}", image, boxes, classes)


@dataclasses.dataclass(frozen=True)
class Export:
    """How a format is written, and what it can hold.

    Attributes:
        write: Writes a data set into a folder.
        format: What freqjax calls it.
        keys: The `data.*` keys that it needs: for "both" tasks, or for one of them.
        classes: The names of the classes, which some formats cannot choose.
        objects: The number of objects in each image.
    """

    write: Callable[[Path, DataSet], None]
    format: str
    keys: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    classes: tuple[str, ...] = _CLASSES
    objects: int = 3

    def written(self, root: Path, **counts: int) -> DataSet:
        """Writes this many images of each split into `root`."""
        data = DataSet(counts, self.classes, self.objects)
        self.write(root, data)
        return data

    def keys_for(self, task: str) -> dict[str, str]:
        """The `data.*` keys with which a task reads it."""
        return {**self.keys.get("both", {}), **self.keys.get(task, {})}


def save(path: Path, content: Any) -> None:
    """Pixels as an image, a dict as JSON, or text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | str):
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    else:
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)


def _coco(annotations: str, images: str, file_name: str, number: type = int) -> Export:
    """Each path is a template for a scene `x`. `number` is the type in which numbers are stored."""

    def write(root: Path, data: DataSet) -> None:
        categories = [{"id": number(9 + n), "name": x} for n, x in enumerate(data.classes)]
        for split in data.counts:
            content: dict[str, Any] = {"images": [], "categories": categories, "annotations": []}
            for n, x in enumerate(data.scenes(split)):
                save(root / images.format(x=x), x.image)
                size = {"height": number(HEIGHT), "width": number(WIDTH)}
                content["images"].append({"id": n, "file_name": file_name.format(x=x), **size})
                content["annotations"] += [
                    {"image_id": number(n), "category_id": number(9 + label), "iscrowd": number(0)}
                    | {"segmentation": [list(map(number, corners.ravel().tolist()))]}
                    for label, corners in x.outlines()
                ]
            save(root / annotations.format(split=split), content)

    return Export(write, "COCO JSON")


def _yolo(folder: str, entry: str) -> Export:
    """`folder` has the `kind` of file in a `split`, and `entry` is its path in data.yaml."""

    def write(root: Path, data: DataSet) -> None:
        for x in data.scenes():
            images, labels = (folder.format(kind=k, split=x.split) for k in ("images", "labels"))
            save(root / images / f"{x.name}.png", x.image)
            lines = [
                " ".join([str(label), *(f"{v:.6f}" for v in (corners / (WIDTH, HEIGHT)).ravel())])
                for label, corners in x.outlines()
            ]
            save(root / labels / f"{x.name}.txt", "\n".join(lines))
        splits = "".join(f"{split}: {entry.format(split=split)}\n" for split in data.counts)
        save(root / "data.yaml", f"{splits}nc: {len(data.classes)}\nnames: {list(data.classes)}\n")

    return Export(write, "YOLO segmentation")


def _write_labelme(root: Path, data: DataSet) -> None:
    for x in data.scenes():
        shapes = [
            {"label": data.classes[label], "group_id": None}
            | {"shape_type": "rectangle" if label else "polygon"}
            | {"points": (corners[::2] if label else corners).tolist()}
            for label, corners in x.outlines()
        ]
        image = {"imagePath": f"{x.name}.png", "imageHeight": HEIGHT, "imageWidth": WIDTH}
        save(root / x.split / f"{x.name}.png", x.image)
        save(root / x.split / f"{x.name}.json", {"shapes": shapes, "imageData": None, **image})


def _with_palette(values: np.ndarray) -> Image.Image:
    image = Image.fromarray(values)
    image.putpalette(np.ravel(VOC_COLOURS).tolist())
    return image


def _write_labelme_voc(root: Path, data: DataSet) -> None:
    """Palette masks and no lists, exported once for each split."""
    for x in data.scenes():
        save(root / x.split / f"JPEGImages/{x.name}.png", x.image)
        save(root / x.split / f"SegmentationClass/{x.name}.png", _with_palette(x.labels))
        save(root / x.split / f"SegmentationObject/{x.name}.png", _with_palette(x.numbers))
    for split in data.counts:
        save(root / split / "class_names.txt", "\n".join(["_background_", *data.classes]))


def _write_cvat(root: Path, data: DataSet) -> None:
    """RGB masks, with lists and a colour table."""
    for x in data.scenes():
        save(root / f"JPEGImages/{x.name}.png", x.image)
        save(root / f"SegmentationClass/{x.name}.png", _CVAT_COLOURS[x.labels])
        save(root / f"SegmentationObject/{x.name}.png", np.array(VOC_COLOURS, np.uint8)[x.numbers])
    for split in data.counts:
        names = "".join(f"{x.name}\n" for x in data.scenes(split))
        save(root / f"ImageSets/Segmentation/{split}.txt", names)
    rows = zip(("background", *data.classes), _CVAT_COLOURS, strict=True)
    table = "".join(f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in rows)
    save(root / "labelmap.txt", f"# label:color_rgb:parts:actions\n{table}")


def _write_roboflow(root: Path, data: DataSet) -> None:
    for x in data.scenes():
        save(root / x.split / f"{x.name}_jpg.rf.0a1b.jpg", x.image)
        save(root / x.split / f"{x.name}_jpg.rf.0a1b_mask.png", x.labels)
    rows = "".join(f"\n{n}, {name}" for n, name in enumerate(("background", *data.classes)))
    for split in data.counts:
        save(root / split / "_classes.csv", f"Pixel Value, Class{rows}")


def _write_pets(root: Path, data: DataSet) -> None:
    for x in data.scenes():
        save(root / f"images/{x.name}.jpg", x.image)
        save(root / f"annotations/trimaps/{x.name}.png", 2 - x.labels)
    for split, name in zip(data.counts, ("trainval", "test"), strict=False):
        rows = "".join(f"{x.name} 1 1 1\n" for x in data.scenes(split))
        save(root / f"annotations/{name}.txt", rows)


def _masks(
    image: str, mask: str, values: Callable[[Scene], np.ndarray] = lambda x: x.labels
) -> Callable[[Path, DataSet], None]:
    """Each path is a template for a scene `x`. A `mask` with {n} is one file for each object."""

    def write(root: Path, data: DataSet) -> None:
        for x in data.scenes():
            save(root / image.format(x=x), x.image)
            if "{n}" not in mask:
                save(root / mask.format(x=x), values(x))
            for n in range(1, data.objects + 1) if "{n}" in mask else ():
                save(root / mask.format(x=x, n=n), (x.numbers == n) * np.uint8(255))
        save(root / "classes.txt", "\n".join(["background", *data.classes]))

    return write


_IMAGE, _MASK = "images/{x.split}/{x.name}.png", "masks/{x.split}/{x.name}"
_FOLDERS = "folders of images and masks"
_REGIONS = {"instance": {"mask_values": "classes"}}
_GLOBS = {"image_glob": "*/photo_*.png", "mask_glob": "*annot/*-gt.png"}

EXPORTS = {
    "coco": _coco("annotations/instances_{split}.json", "{x.split}/{x.name}.png", "{x.name}.png"),
    "coco_moved": _coco(
        "{split}/result.json",
        "{x.split}/pictures/{x.name}.png",
        "..\\..\\media\\upload\\7\\{x.name}.png",
        number=str,
    ),
    "yolo": _yolo("{kind}/{split}", "images/{split}"),
    "yolo_roboflow": _yolo("{split}/{kind}", "../{split}/images"),
    "labelme": Export(_write_labelme, "labelme"),
    "voc_cvat": Export(_write_cvat, "PASCAL VOC"),
    "voc_labelme": Export(_write_labelme_voc, "PASCAL VOC, with no lists"),
    "roboflow_masks": Export(_write_roboflow, "Roboflow's semantic masks", _REGIONS),
    "mmsegmentation": Export(
        _masks("img_dir/{x.split}/{x.name}.png", "ann_dir/{x.split}/{x.name}.png"),
        _FOLDERS,
        _REGIONS,
    ),
    "beside": Export(
        _masks("{x.split}/{x.name}.tif", "{x.split}/{x.name}_mask.tif", lambda x: x.labels * 1.0),
        "masks beside their images",
        _REGIONS,
    ),
    "jpeg_masks": Export(
        _masks(_IMAGE, f"{_MASK}.jpg", lambda x: x.labels * np.uint8(255)),
        _FOLDERS,
        _REGIONS,
        classes=("leaf",),
    ),
    "pets": Export(
        _write_pets, "Oxford-IIIT Pet", {"both": {"val_split": "test"}}, ("pet",), objects=1
    ),
    "numbered": Export(
        _masks(_IMAGE, f"{_MASK}.png", lambda x: x.numbers * np.uint16(300)),
        _FOLDERS,
        {"semantic": {"mask_values": "objects"}},
        classes=("leaf",),
    ),
    "file_for_each_object": Export(
        _masks("{x.split}/{x.name}/images/{x.name}.png", "{x.split}/{x.name}/masks/{n}.png"),
        "a folder for each image, with a mask for each object",
        classes=("leaf",),
    ),
    "globs": Export(
        _masks("{x.split}/photo_{x.name}.png", "{x.split}annot/{x.name}-gt.png"),
        "images and masks by glob patterns",
        {"both": _GLOBS, **_REGIONS},
    ),
}
