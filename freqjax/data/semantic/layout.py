"""Tells which layout a user's data has."""

import functools
from collections.abc import Callable
from pathlib import Path

from freqjax.data import published
from freqjax.data.layout import Layout
from freqjax.data.semantic import folders, shapes
from freqjax.data.semantic.classes import read_ade_names, read_classes
from freqjax.data.semantic.source import Contents, Source
from freqjax.errors import InputError


def find_layout(root: Path) -> Layout[Source]:
    """`root` is a folder or "generated:shapes"."""
    if str(root) == shapes.PATH:
        splits = [
            (name, Source(f"the {name} split of {root}", functools.partial(_scan_shapes, name)))
            for name in shapes.SEEDS
        ]
        return Layout(root, splits, lambda _: "no such shapes are generated.")
    if not root.is_dir():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    scan: Callable[[Path], Contents]
    if layout := published.find_voc_lists(root):
        scan = _scan_voc
    elif layout := published.find_cityscapes_folders(root):
        scan = _scan_cityscapes
    else:
        root = next(root.glob("ADEChallengeData2016"), root)
        layout, scan = folders.find_image_folders(root), functools.partial(_scan_folders, root)
    return layout.map(lambda path: Source(str(path), functools.partial(scan, path)))


def _scan_shapes(split: str) -> Contents:
    return Contents(shapes.pairs(split), settings=shapes.VERSION, class_names=shapes.CLASS_NAMES)


def _scan_voc(listing: Path) -> Contents:
    classes = read_classes(listing.parents[2])
    if not classes and published.is_pascal(listing):
        classes = {"class_names": ("background", *published.VOC_CLASSES)}
    files = published.voc_files(listing, "SegmentationClass")
    if "aug" in listing.stem:  # mmsegmentation's copy of SBD leaves out VOC's own images.
        both = zip(published.voc_files(listing, "SegmentationClassAug"), files, strict=True)
        files = [own if own[1].is_file() and not sbd[1].is_file() else sbd for sbd, own in both]
    return Contents.of_files(files, **classes)


def _scan_cityscapes(folder: Path) -> Contents:
    values = dict.fromkeys(range(published.CITYSCAPES_RAW_IDS), -1)
    values |= {raw: index for index, raw in enumerate(published.CITYSCAPES_CLASSES)}
    names = tuple(published.CITYSCAPES_CLASSES.values())
    return Contents.of_files(
        published.cityscapes_files(folder, "labelIds"), class_names=names, values=values
    )


def _scan_folders(root: Path, images: Path) -> Contents:
    files, problems = folders.pair_files(images, folders.find_mask_folder(root, images))
    classes = read_classes(root)
    if not classes and (root / "objectInfo150.txt").is_file():
        names = read_ade_names(root / "objectInfo150.txt")
        classes = {"class_names": names, "values": {n: n - 1 for n in range(len(names) + 1)}}
    return Contents.of_files(files, problems=problems, **classes)
