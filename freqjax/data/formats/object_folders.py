"""A folder for each image, with a mask for each object, as in the 2018 Data Science Bowl."""

import functools
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats import pairing
from freqjax.data.formats.classes import read_classes
from freqjax.data.formats.records import Contents, Source
from freqjax.data.layout import Layout, role

NAME = "a folder for each image, with a mask for each object"


def find(root: Path) -> Layout[Source] | None:
    """ID/images/ID.png has the masks ID/masks/*.png. The IDs may lie in folders of splits."""
    folders = sorted(
        path.parent
        for pattern in ("[!.]*/images/", "[!.]*/[!.]*/images/")
        for path in root.glob(pattern)
        if not role(path.parent.name)
    )
    if not any(map(_is_example, folders)):
        return None
    return pairing.divide(root, folders, functools.partial(_scan, root), NAME)


def _is_example(folder: Path) -> bool:
    stems = (file.stem for file in walk.files_below(folder / "images"))
    return (folder / "masks").is_dir() and next(stems, None) == folder.name


def _scan(root: Path, folders: list[Path]) -> Contents:
    problems: list[str] = []
    images, masks = [], []
    for folder in folders:
        name = str(folder.relative_to(root))
        images += [(name, file) for file in walk.image_files(folder / "images", problems)]
        if (folder / "masks").is_dir():
            own = walk.image_files(folder / "masks", problems)
            masks += [(f"{name}/{file.stem}", file) for file in own]
    return pairing.pair(images, masks, problems, "to its folder masks", **read_classes(root))
