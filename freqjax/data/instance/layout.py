"""Tells which layout a user's data has."""

from pathlib import Path

from freqjax.data.formats.detection import OBJECTS_FIRST, find_format
from freqjax.data.formats.records import Source
from freqjax.data.layout import Layout


def find_layout(root: Path, *, globs: tuple[str, str] = ("", "")) -> Layout[Source]:
    """`root` is a folder or an annotation file. `globs` may say where images and masks are."""
    return find_format(root, OBJECTS_FIRST, globs)
