"""Finds the images and masks in a user's folders."""

import re
import unicodedata
from pathlib import Path

from freqjax.data.walk import SUFFIXES, image_files
from freqjax.errors import InputError

_MASK_FOLDERS = ("annotations", "masks", "labels")
_MASK_SUFFIXES = {".png", ".bmp", ".tif", ".tiff"}  # GIF writers renumber the palette.
_MASK_ENDING = re.compile(r"[_-](mask|label|gt|l)$", re.IGNORECASE)
_ALIASES = {"train": ("train", "training"), "val": ("val", "valid", "validation")}


def split_folders(root: Path, split: str) -> tuple[Path, Path]:
    """The folders of a split's images and masks.

    Where a folder has no trace of "val", "train" stands in. Where it has none of "train", its only
    split does, or its undivided images and masks.
    """

    def places(name: str) -> list[tuple[Path, Path]]:
        names = _ALIASES.get(name, (name,))
        layouts = [
            (root / "images" / n, root / masks / n) for n in names for masks in _MASK_FOLDERS
        ]
        return layouts + [
            (root / n / "images", root / n / masks) for n in names for masks in _MASK_FOLDERS
        ]

    def has_trace(name: str) -> bool:
        return any(folder.is_dir() for place in places(name) for folder in place)

    name = "train" if split == "val" and not has_trace("val") else split
    candidates = places(name)
    if name == "train" and not has_trace("train") and not has_trace("test"):
        undivided = [(root / "images", root / masks) for masks in _MASK_FOLDERS]
        candidates = places("val") if has_trace("val") else undivided
    found = [(images, masks) for images, masks in candidates if images.is_dir() and masks.is_dir()]
    if not found:
        raise InputError(
            f"{root} has no split {split!r}. It needs images/{split} and masks/{split}, or "
            f"{split}/images and {split}/masks, or just images and masks; masks may also be called "
            "annotations or labels. data.train_split and data.val_split name the splits."
        )
    if len(found) > 1:
        raise InputError(f"Both {found[0][1]} and {found[1][1]} could hold the masks; rename one.")
    return found[0]


def pair_files(image_folder: Path, mask_folder: Path) -> tuple[list[tuple[Path, Path]], list[str]]:
    """Each image with the mask that has its name, sorted, and what is wrong with the rest."""
    problems: list[str] = []
    images, masks = _by_name(image_folder, problems), _by_name(mask_folder, problems)
    if not images:
        raise InputError(f"{image_folder} holds no image ({', '.join(sorted(SUFFIXES))}).")
    pairs: dict[str, Path] = {}
    for name, mask in masks.items():
        owner = name if name in images else _MASK_ENDING.sub("", name)
        if owner not in images or (owner != name and owner in masks):
            problems.append(f"{mask} has no image in {image_folder}; add it or remove the mask")
        elif pairs.setdefault(owner, mask) != mask:
            problems.append(f"{pairs[owner]} and {mask} are masks of one image; remove one")
        elif mask.suffix.lower() not in _MASK_SUFFIXES:
            problems.append(f"{mask} is in a lossy format, which alters labels; export it as PNG")
    problems += [
        f"{image} has no mask; add {mask_folder / name}.png or remove the image"
        for name, image in images.items()
        if name not in pairs
    ]
    usable = (name for name in sorted(pairs) if pairs[name].suffix.lower() in _MASK_SUFFIXES)
    return [(images[name], pairs[name]) for name in usable], problems


def _by_name(folder: Path, problems: list[str]) -> dict[str, Path]:
    """The images below `folder` by relative path without the suffix, however accents are stored."""
    files: dict[str, Path] = {}
    for path in image_files(folder):
        name = unicodedata.normalize("NFC", str(path.relative_to(folder).with_suffix("")))
        if files.setdefault(name, path) != path:
            problems.append(f"{files[name]} and {path} share a name; rename or remove one")
    return files
