"""Lists the images below a folder, and accounts for every other file there."""

import collections
import dataclasses
import itertools
import logging
import os
from collections.abc import Iterator
from os.path import islink
from pathlib import Path

from PIL import Image

_COMMON = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
SUFFIXES = _COMMON | {
    *(".apng", ".avif", ".dib", ".j2k", ".jfif", ".jp2", ".jpe", ".mpo"),
    *(".pbm", ".pgm", ".pnm", ".ppm", ".ras"),
}
ARRAY_SUFFIX = ".npy"  # Only masks may have it.
# Told by name, since many raw files would decode as TIFF, to their thumbnail.
_UNDECODABLE = {
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".nef", ".nrw", ".orf"),
    *(".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srw", ".x3f"),
    *(".czi", ".dcm", ".dicom", ".fits", ".lif", ".nd2", ".ndpi", ".nii", ".svs"),
    *(".dds", ".exr", ".hdr", ".heic", ".heif", ".hif", ".ico", ".jxl", ".jxr", ".pcx", ".pfm"),
    *(".psd", ".qoi", ".sgi", ".svg", ".tga", ".xcf"),
}
_NOT_IMAGES = {".csv", ".json", ".txt", ".xml"}  # Labels, which need not be opened to tell.
_FIRST_FOLDERS = 500
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Files:
    """What lies below a folder, hidden files apart.

    Attributes:
        images: Those with an image's suffix or, under any other, with an image's content.
        others: Files that are no images.
        problems: Why each of the rest cannot be read.
    """

    images: list[Path] = dataclasses.field(default_factory=list)
    others: list[Path] = dataclasses.field(default_factory=list)
    problems: dict[Path, str] = dataclasses.field(default_factory=dict)


def scan(folder: Path) -> Files:
    """Each list is sorted. Links are followed, but no folder is visited twice."""
    found = Files()
    for file in sorted(_walk(folder, found.problems)):
        if problem := format_problem(file):
            found.problems[file] = problem
        elif file.suffix.lower() in SUFFIXES or _holds_an_image(file):
            found.images.append(file)
        else:
            found.others.append(file)
    return found


def image_files(folder: Path, problems: list[str], *, arrays: bool = False) -> list[Path]:
    """A data set's images, sorted. What may be one but cannot be read is added to `problems`.

    The companions of an image, such as a.cr2 or a.jpg.bak beside a.jpg, are left out. With
    `arrays`, NumPy's files count as images.
    """
    found = scan(folder)
    if arrays:
        found.images += [file for file in found.others if file.suffix == ARRAY_SUFFIX]
    common = {file for file in found.images if file.suffix.lower() in _COMMON}
    stems = common | {file.with_suffix("") for file in common}
    companions = {
        file
        for file in (*found.images, *found.problems)
        if file.suffix.lower() not in SUFFIXES and file.is_file() and file.with_suffix("") in stems
    }
    problems += [problem for file, problem in found.problems.items() if file not in companions]
    others = {file for file in found.others if file.suffix.lower() not in _NOT_IMAGES}
    if unread := sorted(others.difference(found.images) | companions):
        _log.info("Not read as images: %d file(s), such as %s", len(unread), unread[0])
    return sorted(file for file in found.images if file not in companions)


def files_below(folder: Path) -> Iterator[Path]:
    """Every file that can be reached and is not hidden, as it is found."""
    return _walk(folder, {})


def subfolders(folder: Path) -> list[Path]:
    """Those that are not hidden, sorted. There are none if `folder` cannot be listed."""
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(names) if not name.startswith(".")]


def first_folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """A few hundred folders from `root` down, with their files' names: enough to tell a format."""
    for folder, inner, names in itertools.islice(os.walk(root, followlinks=True), _FIRST_FOLDERS):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield Path(folder), sorted(name for name in names if not name.startswith("."))


def format_problem(file: Path) -> str:
    """Why a file with this name is not decoded; "" if it may be."""
    if file.suffix.lower() not in _UNDECODABLE:
        return ""
    return f"{file} is in the {file.suffix} format, which is not read; convert it to PNG or JPEG"


def _walk(root: Path, problems: dict[Path, str]) -> Iterator[Path]:
    """Linked folders come last, so that a folder's files keep their real names."""
    queue, seen = collections.deque([root]), set(root.resolve().parents)
    while queue:
        folder = queue.popleft()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError as error:
            problems[folder] = f"{folder} cannot be listed ({error.strerror}); mend or remove it"
            continue
        for path in paths:
            try:
                path.stat()
            except OSError as error:
                what = "is a link that cannot be followed" if islink(path) else "cannot be read"
                problems[path] = f"{path} {what} ({error.strerror}); mend or remove it"
                continue
            if path.is_dir():
                (queue.append if islink(path) else queue.appendleft)(path)
            elif path.is_file():
                yield path


def _holds_an_image(file: Path) -> bool:
    if file.suffix.lower() in _NOT_IMAGES:
        return False
    try:
        with Image.open(file, formats=("JPEG", "PNG", "TIFF", "WEBP")):
            return True
    except Image.UnidentifiedImageError:
        return False
    except (OSError, ValueError, Image.DecompressionBombError):
        return True  # Reading it will tell what is wrong.
