"""Explains data that is in no known format: what it holds, and the nearest layout."""

import collections
import contextlib
import glob
import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from freqjax.data import walk
from freqjax.data.formats.records import Source
from freqjax.data.layout import Layout, role_in_path
from freqjax.errors import InputError

_SHOWN = 8  # Folders that are described, or tried.
_COMPARED = 40  # Groups of images among which a pair is looked for.
_BY_SUFFIX = {
    (".json",): "COCO JSON, which has lists called images, annotations and categories; or "
    "labelme, which has a file with a list called shapes beside each image. Its JSON is neither, "
    "so export it as COCO",
    (".xml",): "PASCAL VOC, which needs masks in SegmentationClass or SegmentationObject. XML is "
    "not read, so export the data as COCO or as segmentation masks",
    (".txt", ".yaml", ".yml"): "YOLO segmentation, which needs images/, labels/ and a data.yaml "
    "with the keys train and names",
    (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"): "whatever its archive holds. Unpack that first",
}
_PLAIN = "images/NAME.jpg with masks/NAME.png"
_SPLIT = re.compile("(?<![a-z])(?:train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)", re.IGNORECASE)
GLOBS = "For images and masks in any other layout, set data.image_glob and data.mask_glob."

Listing = dict[Path, list[str]]  # The names of the files in each folder.


class _Group(NamedTuple):
    """Images that match a glob `pattern`, whose wildcard stands for the `names`."""

    example: Path
    pattern: str
    names: set[str]


def explain(root: Path, find: Callable[[Path], Layout[Source] | None]) -> str:
    """The message for `root`, in which `find` has found no format."""
    if root.is_file():
        return f"{root} is not a folder, a COCO JSON file or YOLO's data.yaml; check data.path."
    listing = {folder: names for folder, names in walk.first_folders(root) if names}
    if not listing:
        return f"The data folder {root} holds no files; check data.path or --data."
    seen = [f"  {x.relative_to(root)}/: {_count(names)}" for x, names in listing.items()]
    seen[_SHOWN:] = ["  and more folders"] * (len(seen) > _SHOWN)
    nearest = _in_subfolder(root, find)
    if not nearest:
        globs = suggest_globs(root)
        nearest = f"{_PLAIN}. {globs}" if globs else _by_suffix(listing)
    title = f"{root} is in no format that freqjax reads. It holds:"
    return "\n".join([title, *seen, f"The nearest layout is {nearest}"])


def _count(names: list[str]) -> str:
    suffixes = collections.Counter(Path(name).suffix or "other" for name in names)
    counts = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(4))
    return f"{counts}, such as {names[0]}"


def _in_subfolder(root: Path, find: Callable[[Path], Layout[Source] | None]) -> str:
    for folder in walk.subfolders(root)[:_SHOWN]:
        with contextlib.suppress(InputError):
            if layout := find(folder):
                return f"{layout.format}, in {folder}. Set data.path to that folder."
    return ""


def suggest_globs(root: Path) -> str:
    """Advice on the patterns for two groups of images that pair up by name; "" if none do."""
    groups = list(itertools.islice(_groups(root), _COMPARED))
    for pair in itertools.combinations(groups, 2):
        first, second = (group.names for group in pair)
        roles = {role_in_path(os.path.dirname(group.pattern)) for group in pair} - {""}
        if len(roles) < 2 and 2 * len(first & second) > max(len(first), len(second)):
            masks, photos = sorted(pair, key=lambda group: _unlike_a_mask(root / group.example))
            return (
                f"If files such as {photos.example} are the images and {masks.example} their "
                f"masks, add {_flags({'image_glob': photos.pattern, 'mask_glob': masks.pattern})}"
            )
    return ""


def _groups(root: Path) -> Iterator[_Group]:
    """Each folder's images; or its two kinds, if their names differ by kind and by number only."""
    for folder, files in walk.first_folders(root):
        names = [name for name in files if Path(name).suffix.lower() in walk.SUFFIXES]
        if not names or folder.name.endswith("Visualization"):  # labelme's previews.
            continue
        kinds = collections.defaultdict(list)
        for name in names:
            kinds[re.sub(r"\d+", "0", name)].append(name)
        place = folder.relative_to(root)
        is_mixed = len(kinds) == 2 and min(map(len, kinds.values())) > 1
        for own in kinds.values() if is_mixed else [names]:
            pattern, parts = _pattern(own)
            yield _Group(place / own[0], str(Path(glob.escape(str(place)), pattern)), parts)


def _flags(globs: dict[str, str]) -> str:
    """Where both patterns name a split, a wildcard takes its place and finds the other splits."""
    if all(len(_SPLIT.findall(os.path.dirname(pattern))) == 1 for pattern in globs.values()):
        globs = {key: _SPLIT.sub("*", pattern, count=1) for key, pattern in globs.items()}
    return " ".join(f"--config.data.{key}={shlex.quote(x)}" for key, x in globs.items())


def _unlike_a_mask(file: Path) -> tuple[bool, int]:
    """Masks are seldom JPEGs, and compress better than photographs."""
    return file.suffix.lower() in (".jpg", ".jpeg"), file.stat().st_size if file.exists() else 0


def _pattern(names: list[str]) -> tuple[str, set[str]]:
    """A pattern of what all `names` begin and end with, digits apart, and what its * stands for."""
    start = _shared_start(names).rstrip("0123456789") if len(names) > 1 else ""
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    end = end.lstrip("0123456789") if len(names) > 1 else Path(names[0]).suffix
    pattern = f"{glob.escape(start)}*{glob.escape(end)}"
    return pattern, {name.removeprefix(start).removesuffix(end) for name in names}


def _shared_start(names: list[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071


def _by_suffix(listing: Listing) -> str:
    counts = collections.Counter(Path(x).suffix.lower() for own in listing.values() for x in own)
    suffixes = max(_BY_SUFFIX, key=lambda group: sum(counts[suffix] for suffix in group))
    if any(counts[suffix] for suffix in suffixes):
        return f"{_BY_SUFFIX[suffixes]}. {GLOBS}"
    return f"{_PLAIN}, but no files pair up like that. {GLOBS}"
