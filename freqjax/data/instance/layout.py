"""Finds each split's annotation file, and the images that it names."""

import re
from collections.abc import Sequence
from pathlib import Path

from freqjax.data import published
from freqjax.data.layout import NAMING_SPLITS, Layout, role
from freqjax.errors import InputError

_PREFIX = re.compile(r"^(instances?|annotations?)[_-]")


def find_layout(root: Path) -> Layout[Path]:
    """Each source is a JSON file; or one of VOC's lists, or one of Cityscapes' folders."""
    if not root.is_dir():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    files = sorted(
        path
        for path in [*root.glob("*"), *root.glob("*/*")]
        if path.suffix.lower() == ".json"
        and not any(part[0] == "." for part in path.relative_to(root).parts)
    )
    splits = [(name, file) for file in files for name in _names(root, file)]
    if not any(role(name) for name, _ in splits) and (
        other := published.find_voc_lists(root) or published.find_cityscapes_folders(root)
    ):
        return other
    likely = [f for f in files if re.search("annotation|instances|coco", f.stem, re.I)] or files

    def needs(split: str) -> str:
        return (
            f"it needs the COCO file annotations/instances_{split}.json, or one JSON file in a "
            f"folder called {split}. {NAMING_SPLITS}"
        )

    return Layout(root, splits, needs, only=likely[0] if len(likely) == 1 else None)


def _names(root: Path, file: Path) -> list[str]:
    """What a file's split may be called: its stem without "instances_", or its folder."""
    stem = _PREFIX.sub("", file.stem)
    return [stem] if file.parent == root else [stem, file.parent.name]


def find_images(root: Path, annotations: Path, names: Sequence[str]) -> list[Path]:
    """The files that `annotations` calls `names`, in the usual folder that holds most of them."""
    stem, beside = _names(root, annotations)[0], annotations.parent
    usual = [root / stem, root / "images" / stem, root / stem / "images", beside, beside / "images"]
    folders = [path for path in dict.fromkeys([*usual, root / "images", root]) if path.is_dir()]
    names = [name.replace("\\", "/") for name in names]
    sample = names[:: len(names) // 64 + 1]
    folder = max(folders, key=lambda folder: sum((folder / name).is_file() for name in sample))
    return [folder / name for name in names]
