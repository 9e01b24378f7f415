"""Finds the images and masks in a user's folders."""

import re
import unicodedata
from pathlib import Path

from freqjax.data.layout import NAMING_SPLITS, Layout, role
from freqjax.data.walk import SUFFIXES, image_files
from freqjax.errors import InputError

_MASK_FOLDERS = ("annotations", "masks", "labels")
_MASK_SUFFIXES = {".png", ".bmp", ".tif", ".tiff"}  # GIF writers renumber the palette.
_MASK_ENDING = re.compile(r"[_-](mask|label|gt|l)$", re.IGNORECASE)


def find_image_folders(root: Path) -> Layout[Path]:
    """Each source is images/SPLIT or SPLIT/images; or images, where none of those is a split."""
    inner = [(path.name, path) for path in sorted(root.glob("images/[!.]*")) if path.is_dir()]
    outer = [(path.parent.name, path) for path in sorted(root.glob("[!.]*/images"))]
    splits = [(name, path) for name, path in dict.fromkeys(inner + outer) if path.is_dir()]
    roles = [role(name) for name, _ in splits]
    only = None
    if not any(roles) and (root / "images").is_dir():
        only = root / "images"
    elif roles == ["val"] and not any(p.is_file() for p in root.glob("images/[!.]*")):
        only = splits[0][1]
    # A split that has masks but no images is a mistake to report, not a split to do without.
    for masks in _MASK_FOLDERS:
        for path in sorted([*root.glob(f"{masks}/*"), *root.glob(f"*/{masks}")]):
            is_inner = path.parent == root / masks
            name = path.name if is_inner else path.parent.name
            if role(name) and role(name) not in roles and path.is_dir():
                splits.append(
                    (name, root / "images" / name if is_inner else root / name / "images")
                )

    def needs(split: str) -> str:
        return (
            f"it needs images/{split} and masks/{split}, or {split}/images and {split}/masks, or "
            f"just images and masks; masks may also be called annotations or labels. "
            + NAMING_SPLITS
        )

    return Layout(root, splits, needs, only)


def find_mask_folder(root: Path, images: Path) -> Path:
    """The folder of masks that belongs to one from `find_image_folders`."""
    is_inner = images.parent == root / "images"
    places = [
        root / masks / images.name if is_inner else images.with_name(masks)
        for masks in _MASK_FOLDERS
    ]
    found = [place for place in places if place.is_dir()]
    if not found:
        raise InputError(
            f"{images} has no masks. Put them in {places[1]}, whose masks may also be called "
            "annotations or labels."
        )
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could hold the masks; rename one.")
    if not images.is_dir():
        raise InputError(f"{found[0]} has no images. Put them in {images}.")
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
