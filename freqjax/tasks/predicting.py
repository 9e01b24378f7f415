"""What every predictor does alike: it takes arrays or files, and can write to a folder."""

import abc
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm
from jax.sharding import Mesh
from ml_collections import ConfigDict
from PIL import Image

from freqjax.data.images import load_image, scale_image
from freqjax.data.raster import MAX_SIDE
from freqjax.data.walk import format_problem
from freqjax.errors import InputError
from freqjax.tasks.files import Output, find_images
from freqjax.tasks.ledger import encode_picture

File = str | os.PathLike[str]
# A result's entry in the summary, its overlay, and its other files by relative path.
Rendered = tuple[dict[str, Any], Image.Image, dict[str, bytes]]


@dataclasses.dataclass(frozen=True)
class Item:
    """One prediction's image `files`, and the target's `points` if it is a pair."""

    files: tuple[Path, ...]
    points: np.ndarray | None = None


def is_single(images: Any) -> bool:
    """Whether this is one image or file, and not a list or a stack of them."""
    return not isinstance(images, list | tuple) and np.ndim(images) != 4


class BasePredictor(abc.ABC):
    """One example's result never depends on the others.

    Attributes:
        model: The Linen module.
        variables: Its variables.
        config: The run's config, whose `eval` section sets the protocol.
        class_names: Those of the training data.
    """

    def __init__(
        self,
        model: Any,
        variables: dict[str, Any],
        config: ConfigDict,
        class_names: tuple[str, ...],
        mesh: Mesh,
    ) -> None:
        """Examples are batched over every device of `mesh`."""
        self.model, self.variables = model, variables
        self.config, self.class_names = config, class_names
        self._mesh = mesh

    @abc.abstractmethod
    def stream(self, examples: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Turns (*images, tag) into (tag, result), in the order that examples finish."""

    @abc.abstractmethod
    def _render(self, name: str, item: Item, images: Sequence[np.ndarray], result: Any) -> Rendered:
        """What is written of one result."""

    @abc.abstractmethod
    def _summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """The content of predictions.json."""

    def write(self, inputs: File | Sequence[File], output: File) -> list[str]:
        """Predicts files and folders into `output`, as `freqjax predict` does.

        Returns:
            Why each input without a result has none: it cannot be read, or the result would
            replace a file of the user's. The others are predicted.
        """
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        folder = Output(output)
        items = self._items([Path(path).expanduser() for path in given], folder)
        folder.begin(file for item in items.values() for file in item.files)
        entries: dict[str, dict[str, Any]] = {}

        def readable() -> Iterator[tuple[Any, ...]]:
            for name, item in tqdm.tqdm(items.items(), leave=False, disable=None):
                try:
                    for problem in filter(None, map(format_problem, item.files)):
                        raise InputError(problem)
                    images = [self._pixels(file) for file in item.files]
                except InputError as error:
                    folder.failed.append(str(error))
                else:
                    yield *images, (name, images)

        try:
            for (name, images), result in self.stream(readable()):
                try:
                    entry, overlay, files = self._render(name, items[name], images, result)
                    entry["overlay"] = f"overlays/{name}.jpg"
                    files[entry["overlay"]] = encode_picture(overlay, "JPEG", quality=90)
                    folder.ledger.write(files)
                except InputError as error:
                    folder.failed.append(str(error))
                else:
                    entries[name] = entry
        finally:  # What is done stays, also after Ctrl-C.
            folder.summarise(self._summary([entries[name] for name in items if name in entries]))
        return folder.failed

    def _items(self, inputs: Sequence[Path], output: Output) -> dict[str, Item]:
        return {name: Item((file,)) for name, file in find_images(inputs, output).items()}

    def _pixels(self, image: Any) -> np.ndarray:
        """A file or an RGB array as uint8. 16 bits are scaled as they were in training."""
        intensity_range, check = self.config.data.intensity_range, self.config.data.check_intensity
        if isinstance(image, str | os.PathLike):
            return load_image(Path(image).expanduser(), intensity_range, check=check)
        image = np.asarray(image)
        is_rgb = image.dtype in (np.uint8, np.uint16) and image.shape[2:] == (3,)
        if not is_rgb or not 0 < min(image.shape) <= max(image.shape) <= MAX_SIDE:
            raise InputError(
                f"An image must be RGB uint8 or uint16 [H, W, 3], up to {MAX_SIDE} a side; got "
                f"{image.dtype}{list(image.shape)}."
            )
        try:
            return scale_image(image, intensity_range, check=check)
        except InputError as error:
            raise InputError(f"An image {error}.") from error

    def _in_order(self, *images: Sequence[Any]) -> list[Any]:
        count = len(images[0])
        found = dict(self.stream((*(own[n] for own in images), n) for n in range(count)))
        return [found[n] for n in range(count)]
