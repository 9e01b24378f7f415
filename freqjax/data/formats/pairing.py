"""Pairs images with their masks by name, and divides files among splits by their folders."""

import collections
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from freqjax.data import walk
from freqjax.data.formats.mask_files import one_category, read_one_each
from freqjax.data.formats.records import Contents, Record, Source
from freqjax.data.layout import NAMING_SPLITS, Layout, role, role_in_path

MASK_ENDINGS = "masks?|labels?|gt|seg|segmentation"

Named = Sequence[tuple[str, Path]]  # Files, each with the name by which it is paired.

_MASK_ENDING = re.compile(rf"[_.-]({MASK_ENDINGS}|l)$", re.IGNORECASE)
_OBJECT_ENDING = re.compile(r"([_-]mask)?[_-]\d+$", re.IGNORECASE)


def name_in(folder: Path, file: Path) -> str:
    """A file's path within `folder`, without its suffix."""
    return str(file.relative_to(folder).with_suffix(""))


def named_images(folder: Path, problems: list[str], *, arrays: bool = False) -> Named:
    """The images below `folder`, as for `walk.image_files`."""
    files = walk.image_files(folder, problems, arrays=arrays)
    return [(name_in(folder, file), file) for file in files]


def by_name(files: Named, problems: list[str]) -> dict[str, Path]:
    """However accents are stored. A name that two files share is added to `problems`."""
    found: dict[str, Path] = {}
    for name, file in files:
        if (first := found.setdefault(unicodedata.normalize("NFC", name), file)) != file:
            problems.append(f"{first} and {file} share a name; rename or remove one")
    return found


def pair(images: Named, masks: Named, problems: list[str], where: str, **fields: Any) -> Contents:
    """The image NAME has the mask NAME or NAME_mask; or one for each object, as NAME/* or NAME_1.

    Args:
        images: The images.
        masks: The masks.
        problems: Those found so far. Files that stay unpaired are added.
        where: Where the masks belong, for messages.
        **fields: Further fields of the result.
    """
    image_files, mask_files = by_name(images, problems), by_name(masks, problems)
    single: dict[str, Path] = {}
    several = collections.defaultdict(list)
    for name, mask in mask_files.items():
        owner = name if name in image_files else _MASK_ENDING.sub("", name)
        if owner in image_files and (owner == name or owner not in mask_files):
            if single.setdefault(owner, mask) != mask:
                problems.append(f"{single[owner]} and {mask} are masks of one image; remove one")
        elif owners := image_files.keys() & {name.rpartition("/")[0], _OBJECT_ENDING.sub("", name)}:
            several[max(owners)].append(mask)
        else:
            problems.append(f"{mask} has no image; add it or remove the mask")
    if len(several) > len(single):
        paired = {
            name: Record(image_files[name], None, functools.partial(read_one_each, own), own)
            for name, own in several.items()
        }
        categories = one_category(fields.get("class_names", ()))
        fields = {"categories": categories, "mask_values": "objects"}
        odd = list(single.values())
    else:
        paired = {name: Record(image_files[name], mask) for name, mask in single.items()}
        odd = [own[0] for own in several.values()]
    problems += [f"{path} is not laid out as the other masks are; move it" for path in odd]
    problems += [
        f"{image} has no mask; add one {where} or remove the image"
        for name, image in image_files.items()
        if name not in single and name not in several
    ]
    return Contents([paired[name] for name in sorted(paired)], problems=problems, **fields)


def divide(
    root: Path, files: Iterable[Path], scan: Callable[[list[Path]], Contents], format: str
) -> Layout[Source]:
    """The splits of `files`, by words such as "val" in their folders. The rest is for training."""
    role_of = functools.cache(lambda folder: role_in_path(str(folder.relative_to(root))))
    parts = collections.defaultdict(list)
    for file in files:
        parts[role_of(file.parent) or "train"].append(file)
    sources = {
        name: Source(
            f"the {name} split of {root}" if len(parts) > 1 else str(root),
            functools.partial(scan, own),
        )
        for name, own in parts.items()
    }
    on_disk = [(x.name, role(x.name)) for x in sorted(root.iterdir()) if role(x.name) in sources]
    return Layout(
        root,
        [*sources.items(), *((name, sources[own]) for name, own in on_disk)],
        lambda split: f"it needs a folder called {split}. {NAMING_SPLITS}",
        only=sources.get("train", sources.get("val")) if len(sources) == 1 else None,
        format=format,
    )
