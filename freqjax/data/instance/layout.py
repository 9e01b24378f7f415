"""Tells which layout a user's data has."""

from collections.abc import Sequence
from pathlib import Path

from freqjax.data.formats.detection import OBJECTS_FIRST, find_format
from freqjax.data.formats.records import Source
from freqjax.data.layout import Layout
from freqjax.data.tfds import finding, segmentation


def find_layout(
    root: Path,
    *,
    cache_dir: str = "",
    class_names: Sequence[str] = (),
    globs: tuple[str, str] = ("", ""),
) -> Layout[Source]:
    """`root` is a folder, an annotation file or TFDS data.

    `globs` may say where images and masks are. `cache_dir` and `class_names` are for TFDS data.
    """
    if finding.is_tfds(root):
        return segmentation.find_layout(
            root, "instance", cache_dir=cache_dir, class_names=class_names
        )
    return find_format(root, OBJECTS_FIRST, globs)
