"""Predicts files into a folder: each result's own files, its overlay, and predictions.json."""

import abc
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm
from PIL import Image

from freqjax.data.bands import Bands
from freqjax.data.walk import format_problem
from freqjax.errors import InputError
from freqjax.reporting.files import Output, find_images
from freqjax.reporting.ledger import encode_picture

# A result's entry in the summary, its overlay, and its other files by relative path.
Rendered = tuple[dict[str, Any], Image.Image, dict[str, bytes]]


@dataclasses.dataclass(frozen=True)
class Item:
    """One prediction's image `files`, and the target's `points` if it is a pair."""

    files: tuple[Path, ...]
    points: np.ndarray | None = None


class Writer(abc.ABC):
    """The form of one task's results."""

    def items(self, inputs: Sequence[Path], output: Output) -> dict[str, Item]:
        """What to predict, by the name of its result."""
        return {name: Item((file,)) for name, file in find_images(inputs, output).items()}

    @abc.abstractmethod
    def render(self, name: str, item: Item, images: Sequence[np.ndarray], result: Any) -> Rendered:
        """What is written of one result. `images` are RGB."""

    @abc.abstractmethod
    def summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """The content of predictions.json."""


def write(
    inputs: Sequence[Path],
    output: str | os.PathLike[str],
    bands: Bands,
    stream: Callable[..., Iterator[tuple[Any, Any]]],
    writer: Writer,
) -> list[str]:
    """Runs a predictor's `stream` on the inputs. Returns why each one without a result has none."""
    folder = Output(output)
    items = writer.items(inputs, folder)
    folder.begin(file for item in items.values() for file in item.files)
    entries: dict[str, dict[str, Any]] = {}

    def readable() -> Iterator[tuple[Any, ...]]:
        for name, item in tqdm.tqdm(items.items(), leave=False, disable=None):
            try:
                for problem in filter(None, map(format_problem, item.files)):
                    raise InputError(problem)
                images = [bands.read(file) for file in item.files]
            except InputError as error:
                folder.failed.append(str(error))
            else:
                yield *images, (name, images)

    try:
        for (name, images), result in stream(readable()):
            try:
                shown = [bands.to_rgb(image) for image in images]
                entry, overlay, files = writer.render(name, items[name], shown, result)
                entry["overlay"] = f"overlays/{name}.jpg"
                files[entry["overlay"]] = encode_picture(overlay, "JPEG", quality=90)
                folder.ledger.write(files)
            except InputError as error:
                folder.failed.append(str(error))
            else:
                entries[name] = entry
    finally:  # What is done stays, also after Ctrl-C.
        folder.summarise(writer.summary([entries[name] for name in items if name in entries]))
    return folder.failed
