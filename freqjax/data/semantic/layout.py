"""Tells which layout a user's data has."""

import functools
from pathlib import Path

from freqjax.data import published
from freqjax.data.semantic import catalogue, folders, shapes
from freqjax.data.semantic.classes import read_ade_names, read_classes
from freqjax.data.semantic.source import Contents, Source
from freqjax.errors import InputError


def find_source(
    root: Path, split: str, *, cache_dir: str = "", keys: tuple[str, str] = ("image", "mask")
) -> Source:
    """`root` is a folder, "generated:shapes" or "tfds:NAME". The keywords are for the last."""
    if str(root) == shapes.PATH:
        contents = Contents(
            shapes.pairs(split), settings=shapes.VERSION, class_names=shapes.CLASS_NAMES
        )
        return Source(f"the {split} split of {root}", lambda: contents)
    if str(root).startswith(catalogue.PREFIX):
        name = str(root).removeprefix(catalogue.PREFIX)
        return catalogue.find_tfds(name, split, data_dir=cache_dir, keys=keys)
    if not root.is_dir():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    if listing := published.find_voc_list(root, split):
        return Source(str(listing), functools.partial(_scan_voc, listing))
    if folder := published.find_cityscapes_split(root, split):
        return Source(str(folder), functools.partial(_scan_cityscapes, folder))
    root = next(root.glob("ADEChallengeData2016"), root)
    images, masks = folders.split_folders(root, split)
    return Source(str(images), functools.partial(_scan_folders, root, images, masks))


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


def _scan_folders(root: Path, images: Path, masks: Path) -> Contents:
    files, problems = folders.pair_files(images, masks)
    classes = read_classes(root)
    if not classes and (root / "objectInfo150.txt").is_file():
        names = read_ade_names(root / "objectInfo150.txt")
        classes = {"class_names": names, "values": {n: n - 1 for n in range(len(names) + 1)}}
    return Contents.of_files(files, problems=problems, **classes)
