"""A user's own source of image pairs with matching keypoints."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.data import examples
from freqjax.data.arrays import ArraySource
from freqjax.data.correspondence.pair import Pair, visible
from freqjax.data.correspondence.split import Example, PairSplit
from freqjax.data.images import Facts, facts_of


class PairArrays(PairSplit):
    """A split whose examples are read from `source`.

    Each has "source" and "target" [H, W, C], "source_points" and "target_points" [N, 2] as (x, y)
    in pixels, and optionally a "class". NaN, or -1 for x and y, marks a hidden point.
    """

    def __init__(self, source: Any, *, name: str) -> None:
        """Checks every example."""
        self.source, self.protocol, self.pairs = name, "image", []
        records, files, images = ArraySource(source, name), [], []
        for index, (facts, points, category) in enumerate(records.scan(_examine)):
            origin = records.name_of(index)
            # A `Pair` identifies its images by path. These paths serve only as names.
            names = [Path(f'{origin}["{key}"]') for key in ("source", "target")]
            self.pairs.append(Pair(origin, names[0], names[1], points, category))
            files += names
            images += [(own, own.digest) for own in facts]
        records.metadata = {"images": images}
        self._open(records, files)

    def __getitem__(self, index: int) -> Example:
        """One pair at its original sizes."""
        pair = self.pairs[index]
        source, target, points = self._records.read(self._positions[pair.source] // 2, _parse)
        source, target = self.bands.convert(source), self.bands.convert(target)
        return Example(source, target, dataclasses.replace(pair, points=points))


def _parse(example: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, target, points = examples.pair(example)
    return source, target, visible(points)


def _examine(example: Any) -> tuple[tuple[Facts, Facts], np.ndarray, str]:
    source, target, points = _parse(example)
    category = example.get("class")
    if hasattr(category, "item"):  # A NumPy or PyTorch scalar.
        category = category.item()
    return (facts_of(source), facts_of(target)), points, "" if category is None else str(category)
