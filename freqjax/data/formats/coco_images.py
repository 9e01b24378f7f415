"""Finds the images that a COCO file names, also where its paths no longer hold."""

import collections
import itertools
import os
import unicodedata
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats.folders import MASK_FOLDERS
from freqjax.data.layout import role, role_in_path

_SAMPLE = 64  # Names by which the folder of the images is chosen.


def find_images(
    root: Path, annotations: Path, split_names: Sequence[str], names: Sequence[str]
) -> list[Path | str]:
    """For each of `names`, its file or else what is wrong.

    A name is taken as written, from the usual folder that holds most of the names. Failing that,
    it stands for the one file whose path ends most like it.
    """
    stem, beside = split_names[0], annotations.parent
    usual = [root / stem, root / "images" / stem, root / stem / "images", beside, beside / "images"]
    folders = [path for path in dict.fromkeys([*usual, root / "images", root]) if path.is_dir()]
    names = [name.replace("\\", "/") for name in names]
    sample = names[:: len(names) // _SAMPLE + 1]
    hits = {folder: sum(os.path.isfile(folder / name) for name in sample) for folder in folders}
    folder = max(folders, key=hits.__getitem__)
    files = [folder / name for name in names]
    lost = {name for name, file in zip(names, files, strict=True) if not os.path.isfile(file)}
    if not lost:
        return list(files)
    # Where the other images were found, a file of that name elsewhere is another image.
    area = folder if hits[folder] else root
    index = _by_file_name(area, next(filter(None, map(role, split_names)), ""))
    matches = {name: _closest(name, index) for name in lost}
    claims = collections.Counter(
        file
        for name, written in dict(zip(names, files, strict=True)).items()
        for file in matches.get(name, [written])
    )

    def search(name: str) -> Path | str:
        found = matches[name]
        if len(found) > 1:
            return f"{name} could be {found[0]} or {found[1]}; write its path in {annotations.name}"
        if not found:
            return f"{name} is missing from {area}; add it, or remove its entry"
        if claims[found[0]] > 1:
            return f"{name} and another image could both be {found[0]}; mend their paths"
        return found[0]

    return [search(name) if name in lost else x for name, x in zip(names, files, strict=True)]


def _by_file_name(area: Path, own_role: str) -> dict[str, list[Path]]:
    """Leaves out folders of masks, and those of other splits if this one has its own."""
    folders = {
        file: file.parent.relative_to(area)
        for file in walk.files_below(area)
        if file.suffix.lower() in walk.SUFFIXES and file.parent.name.lower() not in MASK_FOLDERS
    }
    roles = {folder: role_in_path(str(folder)) for folder in set(folders.values())}
    has_own = own_role and own_role in roles.values()
    index = collections.defaultdict(list)
    for file, folder in folders.items():
        if not has_own or roles[folder] in ("", own_role):
            index[_folded(file.name)].append(file)
    return index


def _closest(name: str, index: dict[str, list[Path]]) -> list[Path]:
    """The files of this name that also share the most folders with it, counted from the end."""
    parts = _folded(name).split("/")
    if parts[-1] not in index:  # Label Studio writes URLs, such as /data/local-files/?d=a%20b.jpg.
        path = name.replace("?d=", "/").partition("?")[0]
        parts = _folded(urllib.parse.unquote(path)).split("/")
    shared = {file: _shared_ending(parts, file) for file in index.get(parts[-1], ())}
    most = max(shared.values(), default=0)
    return sorted(file for file, count in shared.items() if count == most)


def _shared_ending(parts: list[str], file: Path) -> int:
    pairs = zip(parts[::-1], map(_folded, file.parts[::-1]), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _folded(name: str) -> str:
    """Windows ignores case, and macOS stores accents in its own way."""
    return unicodedata.normalize("NFC", name).casefold()
