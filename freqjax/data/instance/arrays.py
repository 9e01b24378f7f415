"""A user's own source of images with object masks."""

import collections
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from freqjax.data import digests, examples
from freqjax.data.arrays import ArraySource
from freqjax.data.images import Facts, facts_of
from freqjax.data.instance import packing
from freqjax.data.instance.masks import Runs
from freqjax.data.instance.split import InstanceSplit
from freqjax.errors import InputError


class InstanceArrays(InstanceSplit):
    """A split whose examples are {"image": [H, W, C], "masks": [N, H, W], "classes": [N]}.

    An image's id is its index, and a category's id is its index in `class_names`. Boxes come from
    the masks. A mask that covers no pixel is left out.
    """

    def __init__(
        self, source: Any, *, name: str, class_names: Sequence[str], mask_size: int = 128
    ) -> None:
        """Checks every example. Training holds each mask as `mask_size` squared bits."""
        if isinstance(class_names, str) or not 0 < len(set(class_names)) == len(class_names):
            raise InputError(f"class_names is {class_names!r}; list each class's name once.")
        self.source, self._mask_size, self._num_classes = name, mask_size, len(class_names)
        records = ArraySource(source, name)
        self._ids = list(range(len(records)))
        self._names = [records.name_of(index) for index in range(len(records))]
        notes: dict[str, list[Any]] = {"images": [], "objects": [], "label_digests": []}
        counts: collections.Counter[int] = collections.Counter()
        for facts, classes, digest in records.scan(self._examine):
            notes["images"].append(facts)
            notes["objects"].append(len(classes))
            notes["label_digests"].append(digest)
            counts.update(classes)
        records.metadata = notes | {
            "counts": [counts[index] for index in range(len(class_names))],
            "crowds": 0,
            "uncrowded": 0,
            "empty": [],
            "misboxed": [],
        }
        self._open(records, dict(enumerate(class_names)))

    def _read(self, position: int) -> tuple[np.ndarray, dict[str, Any]]:
        image, masks, classes = self._records.read(position, self._parse)
        frames, packed = packing.pack(masks, self._mask_size)
        annotations = json.dumps(_annotations(masks, classes)).encode()
        record = {"categories": classes, "frames": frames, "masks": packed}
        return self.bands.convert(image), record | {"annotations": annotations}

    def _parse(self, example: Any) -> tuple[np.ndarray, list[Runs], np.ndarray]:
        image, masks, classes = examples.instance(example, self._num_classes)
        is_seen = masks.any(axis=(1, 2))
        return image, [Runs.of_array(masks[n]) for n in np.flatnonzero(is_seen)], classes[is_seen]

    def _examine(self, example: Any) -> tuple[Facts, list[int], str]:
        image, masks, classes = self._parse(example)
        digest = digests.of_value(sorted(map(ascii, _annotations(masks, classes))))
        return facts_of(image), classes.tolist(), digest


def _annotations(masks: Sequence[Runs], classes: np.ndarray) -> list[dict[str, Any]]:
    """What is scored, as `CocoInstances` stores it."""
    boxes = [mask.bounds().tolist() for mask in masks]
    return [
        {
            "category": category,
            "segmentation": mask.rle(),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "area": float(mask.counts[1::2].sum()),
            "iscrowd": 0,
        }
        for mask, category, (x0, y0, x1, y1) in zip(masks, classes.tolist(), boxes, strict=True)
    ]
