"""A folder of images and a folder of masks, as people, mmsegmentation and FiftyOne lay them out."""

import functools
from collections.abc import Iterable
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats import pairing, unknown
from freqjax.data.formats.classes import read_ade_classes, read_classes
from freqjax.data.formats.records import Contents, Source
from freqjax.data.layout import NAMING_SPLITS, Layout, role
from freqjax.errors import InputError

NAME = "folders of images and masks"

# In lower case. The usual names of masks are preferred to the others.
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "img_dir", "jpegimages", "pngimages", "data")
_USUAL = ("annotations", "masks", "labels")
_OTHER = ("annotation", "mask", "label", "ann_dir", "gt", "ground_truth", "pedmasks")
MASK_FOLDERS = (*_USUAL, *_OTHER)
_MASK_VALUES = {"ann_dir": "classes", "pedmasks": "objects"}


def find(root: Path) -> Layout[Source] | None:
    """The first of the image folders' names that has a folder of masks to go with it."""
    root = next(root.glob("ADEChallengeData2016"), root)
    for name in _IMAGE_FOLDERS:
        layout = find_image_folders(root, name, NAME)
        folders = [path for _, path in layout.splits] + [layout.only] * bool(layout.only)
        if any(path and path.is_dir() and _mask_folders(root, path) for path in folders):
            return layout.map(lambda x: Source(str(x), functools.partial(_scan, root, x)))
    return None


def find_image_folders(root: Path, name: str, format: str) -> Layout[Path]:
    """Each source is NAME/SPLIT or SPLIT/NAME; or NAME, where none of those is a split."""
    top = next(iter(_called(root, [name])), root / name)
    splits = _split_folders(root, [name])
    roles = [role(split) for split, _ in splits]
    only = None
    if not any(roles) and top.is_dir():
        only = top
    elif roles == ["val"] and not any(path.is_file() for path in top.glob("[!.]*")):
        only = splits[0][1]
    # A split that has masks but no images is a mistake to report, not a split to do without.
    for split, masks in _split_folders(root, _USUAL):
        if role(split) and role(split) not in roles:
            splits.append((split, top / split if masks.name == split else root / split / name))

    def needs(split: str) -> str:
        return (
            f"it needs {name}/{split} or {split}/{name}, with the labels in a matching folder. "
            + NAMING_SPLITS
        )

    return Layout(root, splits, needs, only, format=format)


def _called(folder: Path, names: Iterable[str]) -> list[Path]:
    """The subfolders that have one of these names, in any case."""
    return [path for path in walk.subfolders(folder) if path.name.lower() in names]


def _split_folders(root: Path, names: Iterable[str]) -> list[tuple[str, Path]]:
    inner = [(path.name, path) for top in _called(root, names) for path in walk.subfolders(top)]
    outer = [(top.name, path) for top in walk.subfolders(root) for path in _called(top, names)]
    return list(dict.fromkeys(inner + outer))


def _mask_folders(root: Path, images: Path) -> list[Path]:
    """Those that match a folder of images, and hold any mask."""
    is_inner = images.parent != root and images.parent.name.lower() in _IMAGE_FOLDERS
    is_inner &= images.name.lower() not in _IMAGE_FOLDERS
    for names in (_USUAL, _OTHER):
        if is_inner:
            places = [path / images.name for path in _called(root, names)]
        else:
            places = _called(images.parent, names)
        if found := list(filter(_holds_masks, places)):
            return found
    return []


def _holds_masks(folder: Path) -> bool:
    suffixes = {*walk.SUFFIXES, walk.ARRAY_SUFFIX}
    return any(file.suffix.lower() in suffixes for file in walk.files_below(folder))


def _scan(root: Path, images: Path) -> Contents:
    found = _mask_folders(root, images)
    if not images.is_dir():
        raise InputError(f"{images} is missing, though that split has masks. Put its images there.")
    if not found:
        raise InputError(f"{images} has no masks. Lay them out as those of the other splits are.")
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} could hold the masks; rename one.")
    problems: list[str] = []
    if not (files := pairing.named_images(images, problems)) and not problems:
        raise InputError(f"{images} holds no image ({', '.join(sorted(walk.SUFFIXES))}).")
    masks = pairing.named_images(found[0], problems, arrays=True)
    fields = read_classes(root)
    if not fields and (root / "objectInfo150.txt").is_file():
        fields = read_ade_classes(root / "objectInfo150.txt")
    meaning = _MASK_VALUES.get(found[0].relative_to(root).parts[0].lower(), "")
    contents = pairing.pair(files, masks, problems, f"to {found[0]}", mask_values=meaning, **fields)
    if files and masks and not contents.records:
        raise InputError(
            f"No mask is named after an image: there are images such as {files[0][1]}, and masks "
            f"such as {masks[0][1]}. {unknown.suggest_globs(root) or unknown.GLOBS}"
        )
    return contents
