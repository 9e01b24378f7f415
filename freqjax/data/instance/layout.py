"""Finds a split's annotation file, and the images that it names."""

import re
from collections.abc import Sequence
from pathlib import Path

from freqjax.data import published
from freqjax.errors import InputError

_ALIASES = {"val": ("val", "valid", "validation")}
_PREFIX = re.compile(r"^(instances?|annotations?)[_-]")


def find_annotations(root: Path, split: str) -> Path:
    """The JSON file of a split; or VOC's list, or Cityscapes' folder.

    "train" falls back on a folder's only annotation file, and "val" on the file of "train".
    """
    if not root.is_dir():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    files = sorted(
        path
        for path in [*root.glob("*"), *root.glob("*/*")]
        if path.suffix.lower() == ".json"
        and not any(part[0] == "." for part in path.relative_to(root).parts)
    )
    for wanted in (split, "train") if split == "val" else (split,):
        names = "|".join(map(re.escape, _ALIASES.get(wanted, (wanted,))))
        found = [
            f
            for f in files
            if any(re.fullmatch(rf"({names})(\d{{4}})?", n, re.I) for n in _names(root, f))
        ]
        if len(found) > 1:
            raise InputError(
                f"Both {found[0]} and {found[1]} could hold the split {wanted!r}. Move one away, "
                "or give the full name, such as train2017, in data.train_split or data.val_split."
            )
        if found:
            return found[0]
    other = published.find_voc_list(root, split) or published.find_cityscapes_split(root, split)
    if other:
        return other
    likely = [f for f in files if re.search("annotation|instances|coco", f.stem, re.I)] or files
    if len(likely) == 1 and split in ("train", "val"):
        return likely[0]
    raise InputError(
        f"{root} has no COCO annotations for the split {split!r}. It needs "
        f"annotations/instances_{split}.json, or one JSON file in a folder called {split}. "
        "data.train_split and data.val_split name the splits."
    )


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
