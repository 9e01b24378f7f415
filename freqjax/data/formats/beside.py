"""Masks in the same folder as their images, which includes Roboflow's semantic masks."""

import functools
import re
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats import pairing
from freqjax.data.formats.classes import read_classes, read_roboflow_classes
from freqjax.data.formats.records import Contents, Source
from freqjax.data.layout import Layout

NAME = "masks beside their images"
ROBOFLOW = "Roboflow's semantic masks"

_CLASSES = "_classes.csv"
_ENDING = re.compile(rf"[_.-]({pairing.MASK_ENDINGS})$", re.IGNORECASE)
_IMAGE_ENDING = re.compile(r"[_.-](image|img|sat)$", re.IGNORECASE)  # Cellpose's, DeepGlobe's.


def find(root: Path) -> Layout[Source] | None:
    """NAME.jpg has the mask NAME_mask.png, or the like. If none has, it has the mask NAME.png."""
    listed = [(folder, [*map(Path, names)]) for folder, names in walk.first_folders(root)]
    for by_ending in (True, False):
        folders = [folder for folder, files in listed if _has_pair(files, by_ending)]
        if folders:
            name = ROBOFLOW if (folders[0] / _CLASSES).is_file() else NAME
            unreadable: list[str] = []
            files = walk.image_files(root, unreadable)
            scan = functools.partial(_scan, root, by_ending, unreadable)
            return pairing.divide(root, files, scan, name)
    return None


def _is_mask(file: Path, by_ending: bool) -> bool:
    return bool(_ENDING.search(file.stem)) if by_ending else file.suffix.lower() == ".png"


def _has_pair(files: list[Path], by_ending: bool) -> bool:
    files = [file for file in files if file.suffix.lower() in walk.SUFFIXES]
    images = {file.stem for file in files if not _is_mask(file, by_ending)}
    images |= {_IMAGE_ENDING.sub("", stem) for stem in images}
    return any(_ENDING.sub("", x.stem) in images for x in files if _is_mask(x, by_ending))


def _scan(root: Path, by_ending: bool, unreadable: list[str], files: list[Path]) -> Contents:
    images, masks = (
        [(pairing.name_in(root, x), x) for x in files if _is_mask(x, by_ending) == wanted]
        for wanted in (False, True)
    )
    owners = {_ENDING.sub("", name) for name, _ in masks}
    images = [(name if name in owners else _IMAGE_ENDING.sub("", name), x) for name, x in images]
    if (table := files[0].with_name(_CLASSES)).is_file():
        fields = read_roboflow_classes(table) | {"mask_values": "classes"}
    else:
        fields = read_classes(root)
    return pairing.pair(images, masks, list(unreadable), "beside it", **fields)
