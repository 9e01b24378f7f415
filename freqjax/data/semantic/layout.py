"""Tells which layout a user's data has."""

import functools
from collections.abc import Sequence
from pathlib import Path

from freqjax.data.formats.detection import MASKS_FIRST, find_format
from freqjax.data.formats.records import Source
from freqjax.data.layout import Layout
from freqjax.data.semantic import shapes
from freqjax.data.tfds import finding, segmentation


def find_layout(
    root: Path,
    *,
    cache_dir: str = "",
    keys: tuple[str, str] = segmentation.DEFAULT_KEYS,
    class_names: Sequence[str] = (),
    globs: tuple[str, str] = ("", ""),
) -> Layout[Source]:
    """`root` is a folder, "generated:shapes" or TFDS data.

    `globs` may say where images and masks are. The other keywords are for TFDS data.
    """
    if str(root) == shapes.PATH:
        splits = [
            (name, Source(f"the {name} split of {root}", functools.partial(shapes.scan, name)))
            for name in shapes.SEEDS
        ]
        return Layout(
            root, splits, lambda _: "no such shapes are generated.", format="generated shapes"
        )
    if finding.is_tfds(root):
        return segmentation.find_layout(
            root, "semantic", cache_dir=cache_dir, keys=keys, class_names=class_names
        )
    return find_format(root, MASKS_FIRST, globs)
