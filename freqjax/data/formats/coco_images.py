"""Finds the images that a COCO file names, also where its paths no longer hold."""

import collections
import os
import unicodedata
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats.folders import MASK_FOLDERS
from freqjax.data.layout import role, role_in_path

_SAMPLE = 64  # Names by which the folder of the images is chosen.
_DEPTH = 8  # Parts at the end of two paths that are compared.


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
    index = _by_ending(area, next(filter(None, map(role, split_names)), ""))
    matches = {name: _closest(name, index) for name in lost}
    claims = collections.Counter(
        found[0]
        for name, written in dict(zip(names, files, strict=True)).items()
        if len(found := matches.get(name, [written])) == 1
    )

    def search(name: str) -> Path | str:
        found = matches[name]
        if len(found) > 1:
            first, second = sorted(found[:2])
            return f"{name} could be {first} or {second}; write its path in {annotations.name}"
        if not found:
            return f"{name} is missing from {area}; add it, or remove its entry"
        if claims[found[0]] > 1:
            return f"{name} and another image could both be {found[0]}; mend their paths"
        return found[0]

    return [search(name) if name in lost else x for name, x in zip(names, files, strict=True)]


def _by_ending(area: Path, own_role: str) -> dict[str, list[Path]]:
    """The images under each ending of their paths, such as c.jpg, b/c.jpg and a/b/c.jpg.

    Leaves out folders of masks, and those of other splits if this one has its own.
    """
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
            for ending in _endings(str(Path(area.name, folder, file.name))):
                index[ending].append(file)
    return index


def _closest(name: str, index: dict[str, list[Path]]) -> list[Path]:
    """The files that share the longest ending with `name`."""
    # Label Studio writes URLs, such as /data/local-files/?d=a%20b.jpg.
    from_url = urllib.parse.unquote(name.replace("?d=", "/").partition("?")[0])
    return next((index[x] for x in (*_endings(name), *_endings(from_url)) if x in index), [])


def _endings(path: str) -> list[str]:
    """The longest first. Windows ignores case, and macOS stores accents in its own way."""
    parts = unicodedata.normalize("NFC", path).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - _DEPTH, 0), len(parts))]
