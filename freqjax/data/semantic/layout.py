"""Tells which layout a user's data has."""

import functools
from pathlib import Path

from freqjax.data.formats.detection import MASKS_FIRST, find_format
from freqjax.data.formats.records import Source
from freqjax.data.layout import Layout
from freqjax.data.semantic import catalogue, shapes


def find_layout(
    root: Path,
    *,
    cache_dir: str = "",
    keys: tuple[str, str] = ("image", "mask"),
    globs: tuple[str, str] = ("", ""),
) -> Layout[Source]:
    """`root` is a folder, "generated:shapes" or "tfds:NAME"."""
    if str(root) == shapes.PATH:
        splits = [
            (name, Source(f"the {name} split of {root}", functools.partial(shapes.scan, name)))
            for name in shapes.SEEDS
        ]
        return Layout(
            root, splits, lambda _: "no such shapes are generated.", format="generated shapes"
        )
    if str(root).startswith(catalogue.PREFIX):
        return catalogue.find_tfds(root, data_dir=cache_dir, keys=keys)
    return find_format(root, MASKS_FIRST, globs)
