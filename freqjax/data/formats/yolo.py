"""YOLO segmentation, as Ultralytics, Roboflow, CVAT, FiftyOne and Label Studio write it."""

import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from freqjax.data import walk
from freqjax.data.formats import folders
from freqjax.data.formats.classes import read_classes
from freqjax.data.formats.records import Annotation, Contents, Id, Record, Source, distinct_names
from freqjax.data.geometry import Size
from freqjax.data.layout import Layout, role, role_in_path
from freqjax.data.record import MAX_CLASSES
from freqjax.data.text import read_lines, read_text
from freqjax.errors import InputError

NAME = "YOLO segmentation"

_SUFFIXES = (".yaml", ".yml")
_USUAL_STEMS = ("data", "dataset")
_MARGIN = 0.5  # How far a point may lie outside its image, as a fraction of the image's side.
_log = logging.getLogger(__name__)


def find(root: Path) -> Layout[Source] | None:
    """The splits in data.yaml, which `root` may be. Label Studio has classes.txt in its place."""
    paths = [root] if root.is_file() else sorted(root.glob("[!.]*.y*ml"))
    found = {path: x for path in paths if path.suffix in _SUFFIXES and (x := _read_yaml(path))}
    usual = [path for path in found if path.stem in _USUAL_STEMS] or list(found)
    if len(usual) > 1:
        raise InputError(f"{root} holds both {usual[0]} and {usual[1]}. Set data.path to one.")
    if usual:
        return _from_yaml(usual[0], found[usual[0]])
    labels = (x for up in ("", "*/") for x in root.glob(f"{up}labels/**/*.txt"))
    if not (root / "classes.txt").is_file() or not any(labels):
        return None
    names = distinct_names(dict(enumerate(read_classes(root)["class_names"])))
    layout = folders.find_image_folders(root, "images", NAME)
    return layout.map(lambda path: _source(root, [path], names))


def _read_yaml(path: Path) -> dict[str, Any]:
    """Empty if the file is about something else. All values stay text, so a class may be "no"."""
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, InputError, RecursionError) as error:
        if path.stem not in _USUAL_STEMS:
            return {}
        raise InputError(f"{path} is not valid YAML; mend it. {error}") from error
    is_yolo = isinstance(content, dict) and {"names", "nc"} & content.keys()
    return content if is_yolo and any(map(role, content)) else {}


def _from_yaml(path: Path, content: dict[str, Any]) -> Layout[Source]:
    if "kpt_shape" in content:
        raise InputError(f"{path} describes keypoints. Export the data as YOLO segmentation.")
    root, names, splits, absent = path.parent, _class_names(path, content), [], {}
    for split, value in content.items():
        if not role(split) or value in ("", "null", "~", []):
            continue
        entries = list(map(str, value)) if isinstance(value, list) else [str(value)]
        places = [_locate(root, entry, str(content.get("path", ""))) for entry in entries]
        if any(map(os.path.exists, places)):
            splits.append((split, _source(root, places, names)))
        else:  # Roboflow lists all three splits, though some may be empty.
            absent[split] = entries[0]
    for split in (name for name in absent if role(name) == "val"):
        _log.warning("%s puts %s in %s, which does not exist", path, split, absent[split])

    def needs(split: str) -> str:
        if split in absent:
            return f"{path.name} puts it in {absent[split]}, which does not exist."
        return f"{path.name} needs a line such as '{split}: images/{split}'."

    is_whole = [role(name) for name, _ in splits] in (["train"], ["val"]) and "train" not in absent
    return Layout(root, splits, needs, splits[0][1] if is_whole else None, format=NAME)


def _class_names(path: Path, content: dict[str, Any]) -> dict[Id, str]:
    names = content.get("names")
    try:
        if not names:
            names = [str(n) for n in range(min(int(content["nc"]), MAX_CLASSES + 1))]
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return distinct_names(dict(sorted((int(n), name.strip()) for n, name in pairs)))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} must list its classes, as in 'names: [cat, dog]'.") from None


def _locate(root: Path, entry: str, base: str = "") -> Path:
    """Where a path leads. It may begin with folders of the machine that wrote it.

    A place within `root` comes first, so that a copy of the data does not read the original.
    """
    written = PurePosixPath(entry.replace("\\", "/"))
    parts = [part for part in written.parts if part not in ("..", "/")]
    stated = Path(os.path.normpath(root / base.replace("\\", "/") / written))
    split = role_in_path("/".join(parts[-2:]))
    endings = ["/".join(parts[n:]) for n in range(1, len(parts))]
    inside = [root / ending for ending in endings if not split or role_in_path(ending) == split]
    places = [*inside, stated] if written.is_absolute() else [stated, *inside]
    return next(filter(os.path.exists, [root.joinpath(*parts), *places]), stated)


def _source(root: Path, places: Sequence[Path], names: dict[Id, str]) -> Source:
    return Source(" and ".join(map(str, places)), functools.partial(_scan, root, places, names))


def _scan(root: Path, places: Sequence[Path], names: dict[Id, str]) -> Contents:
    """Each place is a folder of images, or a text file that lists them."""
    problems: list[str] = []
    images = []
    for place in places:
        if place.is_dir():
            images += walk.image_files(place, problems)
        elif place.is_file():
            images += [_locate(root, line, str(place.parent)) for line in read_lines(place)]
        else:
            raise InputError(f"{place} does not exist; mend its path.")
    records = []
    for image in dict.fromkeys(images):
        labels = _label_file(image)
        records.append(Record(image, None, functools.partial(_read_objects, labels), [labels]))
    if count := sum(not os.path.exists(str(record.object_files[0])) for record in records):
        if count == len(records):
            raise InputError(f"{places[0]} has no labels, such as {records[0].object_files[0]}.")
        _log.info("%d images of %s have no label file, so they hold no objects", count, places[0])
    return Contents(records, problems=problems, categories=names)


def _label_file(image: Path) -> Path:
    """In Ultralytics, the last folder called images becomes labels. Else it is beside the image."""
    head, found, tail = str(image).rpartition("/images/")
    usual, beside = Path(f"{head}/labels/{tail}").with_suffix(".txt"), image.with_suffix(".txt")
    return usual if found and (usual.exists() or not beside.exists()) else beside


def _read_objects(path: Path, size: Size) -> list[Annotation]:
    """Each line has a class, then x y x y ... as fractions of the width and the height."""
    objects: dict[bytes, Annotation] = {}  # Ultralytics also drops a line that is repeated.
    for number, line in enumerate(read_text(path).splitlines() if path.exists() else (), start=1):
        if not line.strip():
            continue
        try:
            values = np.array(line.split(), float)
        except ValueError:
            values = np.array([np.nan])
        if problem := _line_problem(values):
            raise InputError(f"{path}, line {number}, {problem}")
        polygon = (values[1:].reshape(-1, 2) * size[::-1]).round(2).ravel().tolist()
        entry = {
            "id": f"in line {number}",
            "category_id": int(values[0]),
            "segmentation": [polygon],
        }
        objects.setdefault(values.tobytes(), entry)
    return list(objects.values())


def _line_problem(values: np.ndarray) -> str:
    if not np.isfinite(values).all() or values[0] % 1:
        return "must hold a class number and coordinates, with decimal points and spaces between"
    if len(values) == 5:
        return "is a box and not a polygon; export the data as YOLO segmentation"
    if len(values) < 7 or len(values) % 2 == 0:
        return f"has {len(values) - 1} coordinates; a polygon needs x and y for 3 or more points"
    if abs(values[1:] - 0.5).max() > 0.5 + _MARGIN:
        return "has a point far outside the image; give x and y as fractions from 0 to 1"
    return ""
