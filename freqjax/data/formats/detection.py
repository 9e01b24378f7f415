"""Tells which format a folder has."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from freqjax.data import walk
from freqjax.data.formats import (
    beside,
    cityscapes,
    coco,
    folders,
    labelme,
    object_folders,
    patterns,
    pets,
    unknown,
    voc,
    yolo,
)
from freqjax.data.formats.records import Source
from freqjax.data.layout import Layout, role
from freqjax.errors import InputError

Finder = Callable[[Path], Layout[Source] | None]  # Gives None for data in another format.

_DATA_SUFFIXES = {*walk.SUFFIXES, ".csv", ".json", ".txt", ".yaml", ".yml"}
_log = logging.getLogger(__name__)


def _find_coco_splits(root: Path) -> Layout[Source] | None:
    layout = coco.find(root)
    return layout if layout and any(role(name) for name, _ in layout.splits) else None


_PUBLISHED = (voc.find, cityscapes.find)
_MASKS = (pets.find, object_folders.find, folders.find, voc.find_unlisted)
_OUTLINES = (coco.find, yolo.find, labelme.find)
# Data may be in several formats at once. Each task then takes the labels that were made for it.
MASKS_FIRST: Sequence[Finder] = (*_PUBLISHED, *_MASKS, *_OUTLINES, beside.find)
OBJECTS_FIRST: Sequence[Finder] = (_find_coco_splits, *_PUBLISHED, *_OUTLINES, *_MASKS, beside.find)


def find_format(root: Path, finders: Sequence[Finder], globs: tuple[str, str]) -> Layout[Source]:
    """The splits by the `globs` of images and masks if set, or else by the first finder to fit."""
    if not root.exists():
        raise InputError(f"The data folder {root} does not exist; check data.path or --data.")
    layout = patterns.find(root, *globs) if any(globs) else _first_fit(root, finders)
    if layout is None:
        raise InputError(unknown.explain(root, lambda folder: _first_fit(folder, finders)))
    _log.info("Reading %s as %s", root, layout.format)
    return layout


def _first_fit(root: Path, finders: Sequence[Finder]) -> Layout[Source] | None:
    if root.is_file():
        return coco.find(root) or yolo.find(root)
    # An archive often unpacks into one folder of its own.
    inner = [path for path in walk.subfolders(root) if path.name != "__MACOSX"]
    is_wrapper = len(inner) == 1 and not role(inner[0].name) and not inner[0].is_symlink()
    within = [lambda _: _within(inner[0], finders)] if is_wrapper else []
    has_data = any(path.suffix.lower() in _DATA_SUFFIXES for path in root.glob("[!.]*"))
    ordered = [*finders, *within] if has_data else [*within, *finders]
    return next(filter(None, (find(root) for find in ordered)), None)


def _within(folder: Path, finders: Sequence[Finder]) -> Layout[Source] | None:
    """Data that is not divided is also a split that has the folder's name."""
    layout = _first_fit(folder, finders)
    if layout is None or layout.only is None:
        return layout
    return dataclasses.replace(layout, splits=[*layout.splits, (folder.name, layout.only)])
