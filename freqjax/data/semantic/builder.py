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
from freqjax.data.semantic.source import Contents, Pair
from freqjax.data.softness import Greys, examine_greys
from freqjax.errors import InputError, refuse

_FILES_NOTED = 3


class _Checked(NamedTuple):
    image: bytes
    mask: bytes
    facts: images.Facts
    pixels: dict[int, int]
    mask_digest: str
    greys: Greys
    palette: list[palettes.Entry]


class ImageMaskPairs(Builder):
    """Checks each pair, and stores the sound ones' bytes; masks with several bands as indices.

    The metadata has each stored pair's "names", "images" facts, "mask_digests" and "mask_values",
    and the others' "problems". Its "labels" list each mask value with its pixels, its number of
    masks, how many of those hold 255 too, and the first of them, so any class list can be checked
    without another pass. Paths in it begin with its "prefix", which is where the data was then.
    "soft" has the name and values of each antialiased mask, "with_classes" the first masks that a
    threshold would spoil, and "palette" each distinct entry with the first mask that uses it.
    """

    VERSION = tfds.core.Version("2.0.0")

    def __init__(self, *, contents: Contents, prefix: str, **options: Any) -> None:
        """`options` are those of every TFDS builder."""
        self._contents, self._prefix = contents, prefix
        super().__init__(**options)

    def _features(self) -> dict[str, Any]:
        return {"image": tfds.features.Image(), "mask": tfds.features.Image(shape=(None, None, 1))}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        labels: dict[int, dict[str, Any]] = {}
        kinds = (
            "names",
            "images",
            "mask_digests",
            "mask_values",
            "soft",
            "with_classes",
            "problems",
        )
        palette: dict[palettes.Entry, str] = {}
        notes: dict[str, list[Any]] = {kind: [] for kind in kinds}
        pairs = self._contents.pairs
        for index, (pair, result) in enumerate(
            zip(pairs, in_threads(self._check, pairs), strict=True)
        ):
            if isinstance(result, str):
                notes["problems"].append(result)
                continue
            notes["names"].append(pair.image_name)
            notes["images"].append(result.facts)
            notes["mask_digests"].append(result.mask_digest)
            notes["mask_values"].append(list(result.pixels))
            notes["soft"] += [[pair.mask_name, list(result.pixels)]] * result.greys.soft
            if result.greys.classes:
                notes["with_classes"] = [*notes["with_classes"], pair.mask_name][:_FILES_NOTED]
            for entry in result.palette:
                palette.setdefault(entry, pair.mask_name)
            for value, pixels in result.pixels.items():
                row = labels.setdefault(
                    value, {"value": value, "pixels": 0, "masks": 0, "with_255": 0, "first": []}
                )
                row["pixels"] += pixels
                row["masks"] += 1
                row["with_255"] += 255 in result.pixels
                row["first"] = [*row["first"], pair.mask_name][:_FILES_NOTED]
            yield index, {"image": io.BytesIO(result.image), "mask": io.BytesIO(result.mask)}
        if not notes["names"]:
            problems = [*self._contents.problems, *notes["problems"]]
            refuse("No image can be used:", problems or ["the split lists none"])
        rows = [labels[value] for value in sorted(labels)]
        self.info.metadata.update(
            notes, labels=rows, palette=list(palette.items()), prefix=self._prefix
        )

    def _check(self, pair: Pair) -> _Checked | str:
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

    def _check_mask(self, pair: Pair, image: bytes, mask: bytes, facts: images.Facts) -> _Checked:
        samples, colours = decode_samples(mask), self._contents.colours
        labels = labels_by_colour(samples, colours) if colours else labels_of(samples)
        if labels.shape != facts[:2]:
            raise InputError(
                f"is {labels.shape[1]}x{labels.shape[0]} but {pair.image_name} is "
                f"{facts.width}x{facts.height} (both upright); save them at one size"
            )
        counts = count_values(labels)
        pixels = {int(value): int(counts[value]) for value in np.flatnonzero(counts)}
        return _Checked(
            image,
            images.encode_mask(labels) if colours or samples.values.shape[2] > 1 else mask,
            facts,
            pixels,
            digests.of_array(labels.astype(np.uint16)),
            Greys() if colours else examine_greys(labels, samples.palette),
            [] if colours else palettes.entries_of(pixels, samples.palette),
        )
