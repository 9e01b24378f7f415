"""The TFDS builder for images with class masks."""

import collections
import dataclasses
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from freqjax.data.cache import Builder, in_threads
from freqjax.data.images import check_header, decode_image, decode_mask
from freqjax.errors import InputError, refuse

MAX_LABEL = 2**16 - 1
_FILES_NOTED = 3


@dataclasses.dataclass(frozen=True)
class Pair:
    """An image and its mask: what to call each in a message, and how to get its bytes."""

    image_name: str
    mask_name: str
    read: Callable[[], tuple[bytes, bytes]]


class ImageMaskPairs(Builder):
    """Checks each pair and stores its bytes as they are.

    The metadata's "labels" lists each mask value with its pixels, its number of masks and the
    first of them, so that labels can be checked against any class list without another pass.
    """

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, pairs: Sequence[Pair], **options: Any) -> None:
        """`options` are those of every TFDS builder."""
        self._pairs = pairs
        super().__init__(**options)

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(),
            "mask": tfds.features.Image(shape=(None, None, 1)),
        }

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        pixels: collections.Counter[int] = collections.Counter()
        masks: dict[int, list[str]] = collections.defaultdict(list)
        problems = []
        results = in_threads(_inspect, self._pairs)
        for index, (pair, result) in enumerate(zip(self._pairs, results, strict=True)):
            if isinstance(result, str):
                problems.append(result)
                continue
            image, mask, counts = result
            pixels.update(counts)
            for value in counts:
                masks[value].append(pair.mask_name)
            name = pair.image_name.encode(errors="backslashreplace")
            yield index, {"name": name, "image": io.BytesIO(image), "mask": io.BytesIO(mask)}
        refuse("Some files cannot be used:", problems)
        self.info.metadata["labels"] = [
            {
                "value": value,
                "pixels": pixels[value],
                "masks": len(names),
                "first": names[:_FILES_NOTED],
            }
            for value, names in sorted(masks.items())
        ]


def _inspect(pair: Pair) -> tuple[bytes, bytes, dict[int, int]] | str:
    """Both files' bytes and the pixels of each mask value, or what is wrong."""
    image, mask = pair.read()
    culprit = pair.image_name
    try:
        check_header(image)
        height, width, _ = decode_image(image).shape
        culprit = pair.mask_name
        check_header(mask)
        labels = decode_mask(mask)
    except InputError as error:
        return f"{culprit} {error}"
    except (OSError, SyntaxError) as error:  # Pillow raises both.
        return f"{culprit} is damaged ({error}); replace it"
    if labels.shape != (height, width):
        return (
            f"{culprit} is {labels.shape[1]}x{labels.shape[0]} but {pair.image_name} is "
            f"{width}x{height} (both upright); save them at one size"
        )
    if labels.dtype.kind == "f" or labels.min() < 0 or labels.max() > MAX_LABEL:
        return f"{culprit} must hold whole numbers from 0 to {MAX_LABEL}; save it as a PNG"
    counts = np.bincount(labels.ravel())
    return image, mask, {int(value): int(counts[value]) for value in np.flatnonzero(counts)}
