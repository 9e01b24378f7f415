"""The TFDS builder for images with class masks."""

import functools
import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from freqjax.data import digests, images, palettes
from freqjax.data.decoding import PNG
from freqjax.data.formats import checking, conversion, mask_files
from freqjax.data.formats.records import Embedded, File, Record
from freqjax.data.geometry import Size
from freqjax.data.labels import class_values, count_values
from freqjax.data.softness import Greys, examine_greys

_FILES_NOTED = 3


class Checked(NamedTuple):
    """A sound pair: its bytes, and what is noted of it. `pixels` counts each mask value."""

    image: bytes
    mask: bytes
    facts: images.Facts
    pixels: dict[int, int]
    mask_digest: str
    greys: Greys = Greys()
    palette: Sequence[palettes.Entry] = ()
    is_lossy: bool = False


class Notes:
    """Gathers a split's metadata, one example at a time.

    The metadata has each stored pair's "names", "images" facts, "mask_digests" and "mask_values".
    Its "labels" list each mask value with its pixels, its number of masks, how many of those hold
    255 too, and the first of them, so any class list can be checked without another pass.
    "soft" has the name and values of each antialiased mask, "with_classes" the first masks that a
    threshold would spoil, "lossy" the first that was cut into black and white, and "palette" each
    distinct entry with the first mask that uses it.
    """

    def __init__(self) -> None:
        """Starts with no examples."""
        kinds = ("names", "images", "mask_digests", "mask_values", "soft", "with_classes", "lossy")
        self._lists: dict[str, list[Any]] = {kind: [] for kind in kinds}
        self._labels: dict[int, dict[str, Any]] = {}
        self._palette: dict[palettes.Entry, str] = {}

    def add(self, image_name: str, mask_name: str, pair: Checked) -> None:
        """Notes the next sound example."""
        lists = self._lists
        lists["names"].append(image_name)
        lists["images"].append(pair.facts)
        lists["mask_digests"].append(pair.mask_digest)
        lists["mask_values"].append(list(pair.pixels))
        if pair.greys.soft:
            lists["soft"].append([mask_name, list(pair.pixels)])
        if pair.greys.classes:
            lists["with_classes"] = [*lists["with_classes"], mask_name][:_FILES_NOTED]
        if pair.is_lossy and not lists["lossy"]:
            lists["lossy"].append(mask_name)
        for entry in pair.palette:
            self._palette.setdefault(entry, mask_name)
        for value, pixels in pair.pixels.items():
            row = self._labels.setdefault(
                value, {"value": value, "pixels": 0, "masks": 0, "with_255": 0, "first": []}
            )
            row["pixels"] += pixels
            row["masks"] += 1
            row["with_255"] += 255 in pair.pixels
            row["first"] = [*row["first"], mask_name][:_FILES_NOTED]

    def metadata(self) -> dict[str, Any]:
        """All that has been noted."""
        return self._lists | {
            "labels": [self._labels[value] for value in sorted(self._labels)],
            "palette": list(self._palette.items()),
        }


def describe_labels(labels: np.ndarray) -> tuple[dict[int, int], str]:
    """The number of pixels of each value in uint8 or uint16 [H, W], and a digest of it."""
    counts = count_values(labels)
    pixels = {int(value): int(counts[value]) for value in np.flatnonzero(counts)}
    return pixels, digests.of_array(labels.astype(np.uint16))


class ImageMaskPairs(checking.RecordBuilder):
    """Stores each image with a PNG of its class values: its mask, or its objects painted."""

    VERSION = tfds.core.Version("2.0.0")

    def _features(self) -> dict[str, Any]:
        return {"image": tfds.features.Image(), "mask": tfds.features.Image(shape=(None, None, 1))}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        notes = Notes()
        for position, pair in self._checked(self._check):
            record = self._contents.records[position]
            notes.add(str(record.image), str(record.mask or record.image), pair)
            yield position, {"image": io.BytesIO(pair.image), "mask": io.BytesIO(pair.mask)}
        self.info.metadata.update(notes.metadata())

    @functools.cached_property
    def _painted_values(self) -> dict[object, int]:
        return conversion.painted_values(self._contents)

    def _check(self, record: Record) -> Checked:
        image, facts = checking.read_image(record)
        size: Size = facts.height, facts.width
        if record.mask:
            return self._check_mask(record.mask, image, facts)
        objects = checking.read_objects(record, size, self._contents)
        labels = conversion.paint(objects, size, self._painted_values)
        return Checked(image, images.encode_mask(labels), facts, *describe_labels(labels))

    def _check_mask(self, file: File, image: bytes, facts: images.Facts) -> Checked:
        data, contents = file.read_bytes(), self._contents
        with mask_files.opened(Embedded(str(file), lambda: data), facts[:2]) as mask:
            labels, by_colour = class_values(mask, contents.colours, contents.default_colours)
            if by_colour or mask.values.shape[2] > 1 or not data.startswith(PNG):
                data = images.encode_mask(labels)
            pair = Checked(image, data, facts, *describe_labels(labels))
            if by_colour:
                return pair
            return pair._replace(
                greys=examine_greys(labels, mask.palette),
                palette=palettes.entries_of(pair.pixels, mask.palette),
                is_lossy=mask.is_lossy,
            )
