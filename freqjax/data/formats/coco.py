"""COCO JSON, as COCO itself, CVAT, Label Studio, Roboflow, FiftyOne and labelme write it."""

import array
import collections
import functools
import json
import os
import re
import tempfile
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from freqjax.data.formats import json_stream
from freqjax.data.formats.coco_images import find_images
from freqjax.data.formats.records import (
    MAX_INSTANCES,
    Annotation,
    Contents,
    Embedded,
    Id,
    Record,
    Source,
    distinct_names,
)
from freqjax.data.geometry import Size
from freqjax.data.layout import NAMING_SPLITS, Layout, role, role_in_path
from freqjax.errors import InputError, refuse

NAME = "COCO JSON"

Entry = dict[str, Any]

_SECTIONS = ("categories", "images", "annotations")
_PREFIX = re.compile(r"^(instances?|annotations?)[_-]")
_LIKELY = re.compile("annotation|instances|coco", re.IGNORECASE)
_COCO_LIST = re.compile(r'"(images|annotations)"\s*:\s*\[')
_HEAD = 2**20  # Characters in which one of those lists must begin.
_MANY_FILES = 200  # A folder with more JSON files has one for each image.


def find(root: Path) -> Layout[Source] | None:
    """Each split is a JSON file in `root` or a subfolder. `root` may be the file itself."""
    if root.suffix.lower() == ".json" and root.is_file():
        files = [root]
        root = root.parents[1] if root.parent.name.lower() == "annotations" else root.parent
    elif not (files := _coco_files(root)):
        return None
    splits = [(name, file) for file in files for name in _names(root, file)]
    likely = [file for file in files if _LIKELY.search(file.stem)] or files
    if len(likely) > 1 and not any(role(name) == "train" for name, _ in splits):
        splits += [(role_in_path(x.stem), x) for x in files if role_in_path(x.stem)]

    def needs(split: str) -> str:
        return (
            f"it needs the COCO file annotations/instances_{split}.json, or one JSON file in a "
            f"folder called {split}. {NAMING_SPLITS}"
        )

    layout = Layout(root, splits, needs, likely[0] if len(likely) == 1 else None, format=NAME)
    return layout.map(lambda file: Source(str(file), functools.partial(_scan, root, file)))


def _coco_files(root: Path) -> list[Path]:
    """If any file is COCO's, so is each whose name says so: a damaged one must be reported."""
    files: list[Path] = []
    for folder in (root, *root.glob("[!.]*/"), *root.glob("[!.]*/annotations/")):
        own = list(folder.glob("[!.]*.[jJ][sS][oO][nN]"))
        files += own if len(own) <= _MANY_FILES else filter(_is_named_as_coco, own)
    found = set(filter(_begins_as_coco, files))
    return sorted({*found, *filter(_is_named_as_coco, files)}) if found else []


def _is_named_as_coco(file: Path) -> bool:
    return bool(_LIKELY.search(file.stem) or role(file.stem))


def _begins_as_coco(path: Path) -> bool:
    try:
        with json_stream.open_json(path) as file:
            return bool(_COCO_LIST.search(file.read(_HEAD)))
    except UnicodeError:
        return True  # Reading it will say what is wrong.
    except OSError:
        return False


def _names(root: Path, file: Path) -> list[str]:
    """What a file's split may be called: its stem without "instances_", or its top folder."""
    return [_PREFIX.sub("", file.stem), *file.relative_to(root).parts[:-1][:1]]


class _Annotations:
    """Each image's annotations. They wait in a temporary file, as they may not fit in memory."""

    def __init__(self) -> None:
        self.category_ids: set[Id] = set()
        # By image id: the position, offset and length of each of its annotations.
        self.places: dict[Id, array.array[int]] = collections.defaultdict(lambda: array.array("q"))
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def extend(self, entries: Iterator[tuple[Entry, str]]) -> None:
        offset = self._file.tell()
        for position, (entry, text) in enumerate(entries):
            length = self._file.write(text.encode())
            self.places[_plain_id(entry.get("image_id"))].extend((position, offset, length))
            self.category_ids.add(_plain_id(entry.get("category_id")))
            offset += length
        self._file.flush()

    def of_image(self, image_id: Id) -> Iterator[Annotation]:
        for position, offset, length in zip(*[iter(self.places.get(image_id, ()))] * 3):  # noqa: B905
            entry = json.loads(os.pread(self._file.fileno(), length, offset))
            yield (
                entry if entry.get("id") is not None else entry | {"id": f"at position {position}"}
            )


def _scan(root: Path, path: Path) -> Contents:
    annotations = _Annotations()
    sections = _read_sections(path, annotations)
    categories = _by_id(path, sections["categories"], "categories", "name")
    images = _by_id(path, sections["images"], "images", "file_name")
    names = _class_names(categories, annotations.category_ids)
    category_ids = {_plain_id(key): key for key in names}
    refuse(
        f"{path} has images with over {MAX_INSTANCES} objects. Cut them into tiles:",
        [
            image["file_name"]
            for key, image in images.items()
            if len(annotations.places.get(key, ())) > 3 * MAX_INSTANCES
        ],
    )

    def objects(image_id: Id, size: Size) -> list[Annotation]:
        entries = list(annotations.of_image(image_id))
        for entry in entries:
            given = _plain_id(entry.get("category_id"))
            entry["category_id"] = category_ids.get(given, given)
        return entries

    problems = [
        f"annotation {entry['id']} has the unlisted image_id {entry.get('image_id')!r}; mend or "
        "remove it"
        for key in annotations.places
        if key not in images
        for entry in annotations.of_image(key)
    ]
    written = [image["file_name"] for image in images.values()]
    files = find_images(root, path, _names(root, path), written)
    records = []
    for (key, image), found in zip(images.items(), files, strict=True):
        # A lost image is a problem only once it is read. `analyze` needs just the annotations.
        file = Embedded(found, functools.partial(_fail, found)) if isinstance(found, str) else found
        own = functools.partial(objects, key)
        size = _side(path, image, "height"), _side(path, image, "width")
        records.append(
            Record(file, objects=own, size=size, name=image["file_name"], id=image["id"])
        )
    return Contents(records, [path], problems=problems, categories=names)


def _fail(problem: str) -> bytes:
    raise InputError(problem)


def _read_sections(path: Path, annotations: _Annotations) -> dict[str, list[Entry]]:
    """The fields that are used of each image and category. The rest goes to `annotations`."""

    def not_coco(section: str) -> InputError:
        return InputError(
            f'{path} is not in COCO format: it needs a list of objects called "{section}".'
        )

    def checked(section: str, entries: Iterator[tuple[Any, str]]) -> Iterator[tuple[Entry, str]]:
        for entry, text in entries:
            if not isinstance(entry, dict):
                raise not_coco(section)
            yield entry, text

    sections: dict[str, list[Entry]] = {}
    try:
        with json_stream.open_json(path) as file:
            for section, entries in json_stream.lists_in(file):
                if section == "annotations":
                    annotations.extend(checked(section, entries))
                if section in _SECTIONS:
                    sections[section] = [_used_fields(x) for x, _ in checked(section, entries)]
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 JSON ({error}); export it again.") from error
    for section in (name for name in _SECTIONS if name not in sections):
        raise not_coco(section)
    return sections


def _used_fields(entry: Entry) -> Entry:
    fields = ("id", "file_name", "height", "width", "name", "supercategory")
    used = {name: entry[name] for name in fields if name in entry}
    if isinstance(used.get("name"), int):
        used["name"] = str(used["name"])
    if "coco_url" in entry:  # LVIS has no other name for an image.
        used.setdefault("file_name", entry["coco_url"])
    return used


def _plain_id(value: Any) -> Id:
    """One form for the ways to write an id, since 7, 7.0 and "7" may be mixed in a file."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", value) else value
    return value if isinstance(value, int | float) else repr(value)  # type: ignore[return-value]


def _side(path: Path, image: Entry, field: str) -> int:
    try:
        return int(float(image.get(field) or 0))
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{path} gives {image['file_name']} the {field} {image[field]!r:.40}; make it a number."
        ) from None


def _by_id(path: Path, listed: list[Entry], section: str, text: str) -> dict[Id, Entry]:
    entries: dict[Id, Entry] = {}
    problems = []
    for position, entry in enumerate(listed):
        key = _plain_id(entry.get("id"))
        if not isinstance(entry.get("id"), int | float | str) or not isinstance(
            entry.get(text), str
        ):
            problems.append(f'the entry at position {position} needs an "id" and a "{text}" string')
        elif entries.setdefault(key, entry) != entry:
            problems.append(f"{entries[key][text]} and {entry[text]} share the id {entry['id']!r}")
    refuse(f'{path} has broken "{section}":', problems)
    if not entries:
        raise InputError(f'{path} lists no "{section}"; export it again.')
    return entries


def _class_names(categories: dict[Id, Entry], used: Collection[Id]) -> dict[Id, str]:
    """In the order of the ids, without the unused placeholders of labelme and Roboflow."""
    parents = [entry.get("supercategory") for entry in categories.values()]

    def is_placeholder(entry: Entry) -> bool:
        is_root = entry.get("supercategory") == "none" and entry["name"] in parents
        return is_root or entry["name"] == "_background_"

    keys = sorted(categories, key=lambda key: (isinstance(key, str), key))
    kept = [categories[key] for key in keys if key in used or not is_placeholder(categories[key])]
    return distinct_names({entry["id"]: entry["name"] for entry in kept})
