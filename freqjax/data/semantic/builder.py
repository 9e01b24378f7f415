"""The TFDS builder for images with class masks."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from freqjax.data import digests, images, palettes
from freqjax.data.cache import Builder, in_threads
from freqjax.data.decoding import decode_samples, room_to_decode
from freqjax.data.labels import count_values, labels_by_colour, labels_of
from freqjax.data.semantic.source import Contents, ImageAndMask
from freqjax.data.softness import Greys, examine_greys
from freqjax.errors import InputError, refuse

_FILES_NOTED = 3


class Checked(NamedTuple):
    """A sound pair: its bytes, and what is noted of it. `pixels` counts each mask value."""

    image: bytes
    mask: bytes
    facts: images.Facts
    pixels: dict[int, int]
    mask_digest: str
    greys: Greys
    palette: list[palettes.Entry]


class Notes:
    """Gathers a split's metadata, one example at a time.

    The metadata has each stored pair's "names", "images" facts, "mask_digests" and "mask_values",
    and the others' "problems". Its "labels" list each mask value with its pixels, its number of
    masks, how many of those hold 255 too, and the first of them, so any class list can be checked
    without another pass. Paths in it begin with its "prefix", which is where the data was then.
    "soft" has the name and values of each antialiased mask, "with_classes" the first masks that a
    threshold would spoil, and "palette" each distinct entry with the first mask that uses it.
    """

    def __init__(self) -> None:
        """Starts with no examples."""
        self.problems: list[str] = []
        kinds = ("names", "images", "mask_digests", "mask_values", "soft", "with_classes")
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

    def metadata(self, prefix: str) -> dict[str, Any]:
        """All that has been noted."""
        return self._lists | {
            "problems": self.problems,
            "labels": [self._labels[value] for value in sorted(self._labels)],
            "palette": list(self._palette.items()),
            "prefix": prefix,
        }


def describe_labels(labels: np.ndarray) -> tuple[dict[int, int], str]:
    """The number of pixels of each value in uint8 or uint16 [H, W], and a digest of it."""
    counts = count_values(labels)
    pixels = {int(value): int(counts[value]) for value in np.flatnonzero(counts)}
    return pixels, digests.of_array(labels.astype(np.uint16))


class ImageMaskPairs(Builder):
    """Checks each pair, and stores the sound ones. Masks of several bands become indices."""

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, *, contents: Contents, prefix: str, **options: Any) -> None:
        """`options` are those of every TFDS builder."""
        self._contents, self._prefix = contents, prefix
        super().__init__(**options)

    def _features(self) -> dict[str, Any]:
        return {"image": tfds.features.Image(), "mask": tfds.features.Image(shape=(None, None, 1))}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        notes, pairs = Notes(), self._contents.pairs
        for index, (pair, result) in enumerate(
            zip(pairs, in_threads(self._check, pairs), strict=True)
        ):
            if isinstance(result, str):
                notes.problems.append(result)
                continue
            notes.add(pair.image_name, pair.mask_name, result)
            yield index, {"image": io.BytesIO(result.image), "mask": io.BytesIO(result.mask)}
        if len(notes.problems) == len(pairs):
            problems = [*self._contents.problems, *notes.problems]
            refuse("No image can be used:", problems or ["the split lists none"])
        self.info.metadata.update(notes.metadata(self._prefix))

    def _check(self, pair: ImageAndMask) -> Checked | str:
        culprit = pair.mask_name
        try:
            image, mask = pair.read()
            culprit = pair.image_name
            facts = images.examine(image)
            culprit = pair.mask_name
            with room_to_decode(mask):
                return self._check_mask(pair, image, mask, facts)
        except InputError as error:
            return f"{culprit} {error}"
        except FileNotFoundError as error:
            return f"{error.filename} is missing; add it, or remove its example"
        except OSError as error:  # The fault may pass, so the copy must not record it.
            raise InputError(
                f"Cannot read {pair.image_name} or {pair.mask_name}: {error}. Check their "
                "permissions and their disk."
            ) from error

    def _check_mask(
        self, pair: ImageAndMask, image: bytes, mask: bytes, facts: images.Facts
    ) -> Checked:
        samples, colours = decode_samples(mask), self._contents.colours
        labels = labels_by_colour(samples, colours) if colours else labels_of(samples)
        if labels.shape != facts[:2]:
            raise InputError(
                f"is {labels.shape[1]}x{labels.shape[0]} but {pair.image_name} is "
                f"{facts.width}x{facts.height} (both upright); save them at one size"
            )
        pixels, digest = describe_labels(labels)
        return Checked(
            image,
            images.encode_mask(labels) if colours or samples.values.shape[2] > 1 else mask,
            facts,
            pixels,
            digest,
            Greys() if colours else examine_greys(labels, samples.palette),
            [] if colours else palettes.entries_of(pixels, samples.palette),
        )
