"""labelme's own files: one JSON file beside each image."""

import base64
import collections
import functools
import itertools
import json
import logging
import os
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from freqjax.data import walk
from freqjax.data.formats import pairing
from freqjax.data.formats.labelme_shapes import segmentation_of
from freqjax.data.formats.records import (
    Annotation,
    Contents,
    Embedded,
    File,
    Id,
    Record,
    Region,
    Source,
    naming,
)
from freqjax.data.geometry import Size
from freqjax.data.layout import Layout
from freqjax.data.text import read_lines
from freqjax.errors import InputError

NAME = "labelme"

_REGIONS = {"__ignore__": Region.IGNORED, "_background_": Region.BACKGROUND}
_TRIES = 5  # JSON files of each folder that are opened to tell the format.
_log = logging.getLogger(__name__)


class _Summary(NamedTuple):
    """What is kept of a file until its shapes are needed."""

    image: File
    size: Size
    labels: frozenset[str]


def find(root: Path) -> Layout[Source] | None:
    """The classes are those of labels.txt, then all others in any split, sorted by name."""
    if not any(
        _has_shapes(folder / name)
        for folder, names in walk.first_folders(root)
        for name in itertools.islice(filter(_is_json, names), _TRIES)
    ):
        return None
    files = sorted(walk.files_below(root))
    images = {x.with_suffix(""): x for x in files[::-1] if x.suffix.lower() in walk.SUFFIXES}
    files = [file for file in files if _is_json(file.name)]
    # People often move the JSON files and the images into two folders.
    spare = collections.defaultdict(list)
    for name in images.keys() - {file.with_suffix("") for file in files}:
        spare[name.name].append(images[name])
    moved = {name: own[0] for name, own in spare.items() if len(own) == 1}

    @functools.cache
    def summaries() -> dict[Path, _Summary | str]:
        """Leaves out JSON files that have another purpose."""
        found: dict[Path, _Summary | str] = {}
        for file in files:
            try:
                found[file] = _summarise(
                    file, images.get(file.with_suffix("")), moved.get(file.stem)
                )
            except InputError as error:
                if file.with_suffix("") in images or _has_shapes(file):
                    found[file] = str(error)
        used = {x.image for x in found.values() if isinstance(x, _Summary)}
        if count := sum(
            x not in used and x.with_suffix(".json") not in found for x in images.values()
        ):
            _log.warning("%d images in %s have no JSON file, and are left out", count, root)
        return found

    return pairing.divide(root, files, lambda own: _scan(root, own, summaries()), NAME)


def _is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def _has_shapes(path: Path) -> bool:
    """Labelme writes "shapes" near the start, or if the keys are sorted, "imageData"."""
    try:
        with path.open("rb") as file:
            head = file.read(2**14).replace(b"\0", b"")
    except OSError:
        return False
    return any(key in head for key in (b'"shapes"', b'"imagePath"', b'"imageData"'))


def _scan(root: Path, files: list[Path], summaries: dict[Path, _Summary | str]) -> Contents:
    found = {name for x in summaries.values() if isinstance(x, _Summary) for name in x.labels}
    listed = read_lines(root / "labels.txt") if (root / "labels.txt").is_file() else []
    names = [
        name
        for name in dict.fromkeys([*map(_plain, listed), *sorted(found)])
        if name not in _REGIONS
    ]
    ids = {name: key for key, name in enumerate(names, start=1)}
    records, problems = [], []
    for file in files:
        if isinstance(summary := summaries.get(file), _Summary):
            objects = functools.partial(_read_objects, file, ids)
            records.append(Record(summary.image, None, objects, [file], summary.size))
        elif summary:
            problems.append(summary)
    return Contents(records, problems=problems, categories=dict[Id, str](enumerate(names, start=1)))


def _plain(label: object) -> str:
    """Labels are typed for each shape, so those that look alike must be one class."""
    return " ".join(unicodedata.normalize("NFC", str(label)).split())


def _load(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 JSON ({error}); save it again") from error
    shapes = content.get("shapes") if isinstance(content, dict) else None
    if not isinstance(shapes, list) or not all(
        isinstance(x, dict) and x.get("label") not in (None, "") for x in shapes
    ):
        raise InputError(f'{path} needs a list of "shapes", each with a "label"; save it again')
    return content


def _summarise(path: Path, namesake: Path | None, moved: Path | None) -> _Summary:
    """The image of the file's own name comes first, since renaming files leaves imagePath stale."""
    content = _load(path)
    written = path.parent / str(content.get("imagePath")).replace("\\", "/")
    written = Path(os.path.normpath(written))
    places = [written, path.with_name(written.name or path.name)]
    # Some files name themselves as their image.
    image: File | None = next((x for x in places if x != path and os.path.isfile(x)), None)
    if namesake and not (image and Path(image.name).stem == path.stem):
        image = namesake
    if not image and content.get("imageData"):
        image = Embedded(str(path), functools.partial(_embedded_image, path))
    if not (image := image or moved):
        raise InputError(f"{path} has no image; put {written.name} beside it")
    height, width = (content.get(key) for key in ("imageHeight", "imageWidth"))
    size = (height, width) if isinstance(height, int) and isinstance(width, int) else (0, 0)
    return _Summary(image, size, frozenset(_plain(shape["label"]) for shape in content["shapes"]))


def _embedded_image(path: Path) -> bytes:
    try:
        return base64.b64decode(_load(path)["imageData"])
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} has damaged imageData; put its image beside it") from error


def _read_objects(path: Path, ids: dict[str, int], size: Size) -> list[Annotation]:
    """Shapes that share a label and a group_id are one object."""
    groups = collections.defaultdict(list)
    for position, shape in enumerate(_load(path)["shapes"]):
        group = shape.get("group_id")
        groups[_plain(shape["label"]), position if group is None else str(group)].append(shape)
    objects = []
    for number, ((label, _), shapes) in enumerate(groups.items(), start=1):
        with naming(f"{path}: the shape {label!r}"):
            segmentation = segmentation_of(shapes, size)
        category = _REGIONS.get(label) or ids[label]
        objects.append({"id": number, "category_id": category, "segmentation": segmentation})
    return objects
