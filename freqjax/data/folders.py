"""Finds the images, masks and class names in a user's folder."""

import os
from collections.abc import Collection
from pathlib import Path

from freqjax.errors import InputError, refuse

_MASK_FOLDERS = ("annotations", "masks", "labels")
_MASK_SUFFIXES = {".png", ".bmp", ".tif", ".tiff"}  # GIF writers renumber the palette.
_IMAGE_SUFFIXES = _MASK_SUFFIXES | {".gif", ".jpg", ".jpeg", ".webp"}


def find_pairs(root: Path, split: str) -> list[tuple[Path, Path]]:
    """Each image of a split with the mask that has its name, sorted."""
    image_folder, mask_folder = _split_folders(root, split)
    images, masks = _by_name(image_folder, _IMAGE_SUFFIXES), _by_name(mask_folder, _IMAGE_SUFFIXES)
    if not images:
        raise InputError(f"{image_folder} holds no image ({', '.join(sorted(_IMAGE_SUFFIXES))}).")
    problems = [
        f"{image} has no mask; add {mask_folder / name}.png or remove the image"
        for name, image in images.items()
        if name not in masks
    ]
    for name, mask in masks.items():
        if name not in images:
            problems.append(f"{mask} has no image in {image_folder}; add it or remove the mask")
        elif mask.suffix.lower() not in _MASK_SUFFIXES:
            problems.append(f"{mask} is in a lossy format, which alters labels; export it as PNG")
    refuse("Images and masks do not pair up:", problems)
    return [(images[name], masks[name]) for name in sorted(images)]


def read_class_names(root: Path) -> tuple[str, ...]:
    """The lines of `classes.txt`, class 0 first; empty if there is no such file."""
    path = root / "classes.txt"
    if not path.is_file():
        return ()
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    names = tuple(line.strip() for line in lines if line.strip())
    if not names:
        raise InputError(f"{path} is empty; list one class a line, or remove the file.")
    return names


def _split_folders(root: Path, split: str) -> tuple[Path, Path]:
    if not root.is_dir():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    layouts = [(root / "images" / split, root / name / split) for name in _MASK_FOLDERS]
    layouts += [(root / split / "images", root / split / name) for name in _MASK_FOLDERS]
    found = [(images, masks) for images, masks in layouts if images.is_dir() and masks.is_dir()]
    if not found:
        raise InputError(
            f"{root} has no split {split!r}. It needs images/{split} and masks/{split}, or "
            f"{split}/images and {split}/masks; masks may also be called annotations or labels. "
            "data.train_split and data.val_split name the splits, and an empty data.val_split "
            "trains without validation."
        )
    if len(found) > 1:
        raise InputError(f"Both {found[0][1]} and {found[1][1]} could hold the masks; rename one.")
    return found[0]


def _by_name(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The files below `folder`, hidden ones apart, by relative path without the suffix."""
    files: dict[str, Path] = {}
    for parent, children, names in os.walk(folder, followlinks=True):
        children[:] = [name for name in children if not name.startswith(".")]
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in suffixes:
                other = files.setdefault(str(path.relative_to(folder).with_suffix("")), path)
                if other != path:
                    raise InputError(f"{other} and {path} share a name; rename or remove one.")
    return files
