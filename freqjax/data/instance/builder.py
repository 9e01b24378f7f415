"""The TFDS builder for images with objects."""

import collections
import dataclasses
import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from freqjax.data import digests
from freqjax.data.formats import checking
from freqjax.data.formats.records import Annotation, Record, Region, naming
from freqjax.data.geometry import Size
from freqjax.data.images import Facts
from freqjax.data.instance.crowds import is_true_crowd
from freqjax.data.instance.masks import Polygons, Runs, rle_area
from freqjax.errors import InputError

_BOX_SLACK = 2  # Pixels, beside a fifth of its side, by which a bbox may differ from its mask.


@dataclasses.dataclass
class _Image:
    """What is gathered while one image's annotations are checked."""

    data: bytes
    facts: Facts
    annotations: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    trained: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    empty: list[str] = dataclasses.field(default_factory=list)
    misboxed: list[str] = dataclasses.field(default_factory=list)
    marked: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @property
    def size(self) -> Size:
        return self.facts.height, self.facts.width


class CocoInstances(checking.RecordBuilder):
    """Checks each annotation, and draws each object's mask once, in the frame of its own bounds.

    An example has the image's bytes, its annotations for scoring as JSON, and for training each
    object's category (a position among the categories), frame and bit-packed mask. The metadata has
    each image's position among the records ("positions"), id ("ids"), facts ("images"), number of
    "objects" to train on and "label_digests", and each category's "counts". It names the doubtful
    annotations under "empty" and "misboxed", and counts those with `iscrowd` set as "crowds" or, if
    they are read as objects, as "uncrowded".
    """

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, *, side: int, crowds: str, **options: Any) -> None:
        """`side` is that of the masks, and `crowds` the policy."""
        self._side, self._crowds = side, crowds
        self._positions = {key: n for n, key in enumerate(options["contents"].categories)}
        super().__init__(**options)

    def _features(self) -> dict[str, Any]:
        def rows(dtype: Any, *shape: int) -> tfds.features.Tensor:
            return tfds.features.Tensor(shape=(None, *shape), dtype=dtype, encoding="bytes")

        return {
            "image": tfds.features.Image(),
            "annotations": tfds.features.Text(),
            "categories": rows(np.int32),
            "frames": rows(np.float32, 4),
            "masks": rows(np.uint8, self._side, self._side // 8),
        }

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        kinds = ("positions", "ids", "images", "objects", "label_digests", "empty", "misboxed")
        notes: dict[str, list[Any]] = {kind: [] for kind in kinds}
        counts = [0] * len(self._positions)
        marked = collections.Counter(crowds=0, uncrowded=0)
        for index, image in self._checked(self._inspect):
            notes["positions"].append(index)
            given = self._contents.records[index].id
            notes["ids"].append(
                given() if callable(given) else index + 1 if given is None else given
            )
            marked.update(image.marked)
            notes["images"].append(image.facts)
            notes["objects"].append(len(image.trained))
            notes["label_digests"].append(digests.of_value(sorted(map(ascii, image.annotations))))
            for annotation in image.annotations:
                counts[annotation["category"]] += 1
            notes["empty"] += image.empty
            notes["misboxed"] += image.misboxed
            yield index, self._record(image)
        self.info.metadata.update(notes, counts=counts, **marked)

    def _record(self, image: _Image) -> dict[str, Any]:
        record = {"image": io.BytesIO(image.data), "annotations": json.dumps(image.annotations)}
        for name in ("categories", "frames", "masks"):
            feature = self.info.features[name]
            rows = np.array([row[name] for row in image.trained], feature.np_dtype)
            record[name] = rows.reshape(-1, *feature.shape[1:])
        return record

    def _inspect(self, record: Record) -> _Image:
        image = _Image(*checking.read_image(record))
        for annotation, mask in checking.read_objects(record, image.size, self._contents):
            if not isinstance(annotation["category_id"], Region):
                with naming(name := checking.annotation_name(record, annotation)):
                    self._add(image, annotation, mask, name)
        return image

    def _add(self, image: _Image, annotation: Annotation, mask: Polygons | Runs, name: str) -> None:
        frame, rle = mask.bounds(), mask.rle()
        visible = np.clip(frame, 0, image.size[::-1] * 2)
        sides = visible[2:] - visible[:2]
        bbox = _numbers(annotation, "bbox", np.concatenate([visible[:2], sides]))
        is_marked = bool(_numbers(annotation, "iscrowd", np.array(0)))
        is_crowd = is_marked and is_true_crowd(annotation, self._crowds)
        image.marked.update(crowds=is_crowd, uncrowded=is_marked and not is_crowd)
        category = self._positions[annotation["category_id"]]
        image.annotations.append(
            {
                "category": category,
                "segmentation": rle,
                "bbox": bbox.tolist(),
                "area": float(_numbers(annotation, "area", np.array(rle_area(rle)))),
                "iscrowd": int(is_crowd),
            }
        )
        if is_crowd:
            return
        if not rle_area(rle) or sides.min() <= 0:
            image.empty.append(name)
            return
        stated = np.clip([*bbox[:2], *(bbox[:2] + bbox[2:])], 0, image.size[::-1] * 2)
        if (abs(stated - visible) > _BOX_SLACK + np.tile(sides, 2) / 5).any():
            image.misboxed.append(name)
        packed = np.packbits(mask.crop(frame, self._side), axis=-1)
        image.trained.append({"categories": category, "frames": frame, "masks": packed})


def _numbers(annotation: dict[str, Any], field: str, default: np.ndarray) -> np.ndarray:
    """A field of finite numbers in the shape of `default`, which stands in for a missing one."""
    if annotation.get(field) in (None, []):
        return default
    try:
        value = np.array(annotation[field], float)
    except (TypeError, ValueError, OverflowError):
        value = np.array(np.nan)
    if value.shape != default.shape or not np.isfinite(value).all():
        wanted = "[x, y, width, height]" if default.ndim else "a number"
        raise InputError(f"has the {field} {annotation[field]!r:.60}; make it {wanted}")
    return value
