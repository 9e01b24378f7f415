"""Reads an annotation file's categories and images, and sorts its annotations by image."""

import collections
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from freqjax.errors import InputError, refuse

Id = int | str
MAX_INSTANCES = 10_000


@dataclasses.dataclass(frozen=True)
class Listing:
    """The content of a file.

    Attributes:
        categories: A distinct name for each id, in the order of the ids.
        images: The file's own entries.
        annotations: Its entries for each image id. One without an id has its position as its id.
        files: Those that the annotations come from.
        problems: Annotations that refer to nothing.
    """

    categories: dict[Id, str]
    images: list[dict[str, Any]]
    annotations: Mapping[Id, list[dict[str, Any]]]
    files: Sequence[Path]
    problems: Sequence[str] = ()


def read_listing(path: Path) -> Listing:
    """Refuses a file whose entries lack a field, or that is over a limit."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 JSON ({error}); export it again.") from error
    categories = _by_id(path, content, "categories", "name")
    images = _by_id(path, content, "images", "file_name")
    annotations: dict[Id, list[dict[str, Any]]] = {key: [] for key in images}
    used, problems = set(), []
    for position, entry in enumerate(_section(path, content, "annotations")):
        if entry.get("id") is None:
            entry["id"] = f"at position {position}"
        for field, known in (("image_id", images), ("category_id", categories)):
            if not _is_id(entry.get(field)) or entry[field] not in known:
                problems.append(
                    f"annotation {entry['id']} has the unlisted {field} {entry.get(field)!r}; "
                    "mend or remove it"
                )
                break
        else:
            annotations[entry["image_id"]].append(entry)
            used.add(entry["category_id"])
    refuse(
        f"{path} has images with over {MAX_INSTANCES} objects. Cut them into tiles:",
        [images[key]["file_name"] for key, own in annotations.items() if len(own) > MAX_INSTANCES],
    )
    return Listing(
        _class_names(categories, used), list(images.values()), annotations, [path], problems
    )


def _is_id(value: object) -> bool:
    return isinstance(value, int | float | str)


def _section(path: Path, content: Any, name: str) -> list[dict[str, Any]]:
    entries = content.get(name) if isinstance(content, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(
            f'{path} is not in COCO format: it needs a list of objects called "{name}".'
        )
    return entries


def _by_id(path: Path, content: Any, section: str, text: str) -> dict[Id, dict[str, Any]]:
    entries: dict[Id, dict[str, Any]] = {}
    problems = []
    for position, entry in enumerate(_section(path, content, section)):
        if not _is_id(entry.get("id")) or not isinstance(entry.get(text), str):
            problems.append(f'the entry at position {position} needs an "id" and a "{text}" string')
        elif entries.setdefault(entry["id"], entry) != entry:
            problems.append(
                f"{entries[entry['id']][text]} and {entry[text]} share the id {entry['id']!r}"
            )
    refuse(f'{path} has broken "{section}":', problems)
    if not entries:
        raise InputError(f'{path} lists no "{section}"; export it again.')
    return entries


def _class_names(categories: dict[Id, dict[str, Any]], used: set[Id]) -> dict[Id, str]:
    """Leaves out the unused placeholders of labelme and Roboflow, and makes each name unique."""
    parents = [entry.get("supercategory") for entry in categories.values()]

    def is_placeholder(entry: dict[str, Any]) -> bool:
        is_root = entry.get("supercategory") == "none" and entry["name"] in parents
        return entry["id"] not in used and (is_root or entry["name"] == "_background_")

    ids = sorted(categories, key=lambda key: (isinstance(key, str), key))
    names = {key: categories[key]["name"] for key in ids if not is_placeholder(categories[key])}
    counts = collections.Counter(names.values())
    return {key: name if counts[name] == 1 else f"{name} ({key})" for key, name in names.items()}
