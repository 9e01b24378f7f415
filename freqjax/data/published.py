"""The layouts and classes of PASCAL VOC, Cityscapes and COCO, which several tasks read."""

import re
from pathlib import Path

from freqjax.data.layout import NAMING_SPLITS, Layout
from freqjax.errors import InputError

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
# By raw id, in the order of the train ids. Those from 24 up have instances.
CITYSCAPES_CLASSES = {
    **{7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole"},
    **{19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky"},
    **{24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train"},
    **{32: "motorcycle", 33: "bicycle"},
}
CITYSCAPES_RAW_IDS = 34
CITYSCAPES_THINGS = {raw: name for raw, name in CITYSCAPES_CLASSES.items() if raw >= 24}
_COCO_NAMES = """
    person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
    fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
    bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
    sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket,
    bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange,
    broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed,
    dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven,
    toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush
"""
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
COCO_CLASSES = dict(zip(_COCO_IDS, map(str.strip, _COCO_NAMES.split(",")), strict=True))


def find_voc_lists(root: Path) -> Layout[Path] | None:
    """The lists in ImageSets/Segmentation, or None if `root` is not laid out so."""
    folders = sorted(
        path
        for up in ("", "*/", "VOCdevkit/*/")
        for path in root.glob(f"{up}ImageSets/Segmentation")
    )
    if len(folders) > 1:
        raise InputError(f"{root} holds both {folders[0]} and {folders[1]}. Set data.path to one.")
    if not folders:
        return None
    lists = {path.stem: path for path in sorted(folders[0].glob("[!.]*.txt"))}
    return Layout(
        root,
        list(lists.items()),
        lambda split: f"{folders[0]} has no {split}.txt. {NAMING_SPLITS}",
        only=lists.get("default"),  # CVAT's name for data that is not divided.
    )


def voc_files(listing: Path, mask_folder: str) -> list[tuple[Path, Path]]:
    """Each listed image and its mask, whether or not they exist."""
    root = listing.parents[2]
    images = {path.stem: path for path in root.glob("JPEGImages/*")}
    lines = filter(None, map(str.strip, listing.read_text(encoding="utf-8-sig").splitlines()))
    # DeepLab's lists give each image's path and then its mask's.
    names = (re.sub(r"^/?JPEGImages/(\S+)\.jpg\s.*", r"\1", line) for line in lines)
    return [
        (images.get(name, root / f"JPEGImages/{name}.jpg"), root / mask_folder / f"{name}.png")
        for name in names
    ]


def is_pascal(listing: Path) -> bool:
    """Whether a list is PASCAL's own, and not another data set's in its layout."""
    return bool(re.fullmatch(r"VOC20\d\d", listing.parents[2].name))


def find_cityscapes_folders(root: Path) -> Layout[Path] | None:
    """The folders in gtFine, or None if `root` is not laid out so."""
    if not (root / "gtFine").is_dir():
        return None
    return Layout(
        root,
        [(path.name, path) for path in sorted(root.glob("gtFine/[!.]*")) if path.is_dir()],
        lambda split: f"gtFine/{split} is missing; unpack gtFine_trainvaltest.zip.",
    )


def cityscapes_files(folder: Path, kind: str) -> list[tuple[Path, Path]]:
    """Each image of a split and its "labelIds" or "instanceIds", whether or not both exist."""
    images = folder.parents[1] / "leftImg8bit" / folder.name
    endings = (images, "_leftImg8bit.png"), (folder, f"_gtFine_{kind}.png")
    names = {
        str(path.relative_to(base)).removesuffix(end)
        for base, end in endings
        for path in base.glob(f"*/[!.]*{end}")
    }
    return [
        (images / f"{name}{endings[0][1]}", folder / f"{name}{endings[1][1]}")
        for name in sorted(names)
    ]
