"""What every layout of images and masks gives."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class ImageAndMask:
    """An image and its mask: what to call each in a message, and how to get its bytes."""

    image_name: str
    mask_name: str
    read: Callable[[], tuple[bytes, bytes]]


@dataclasses.dataclass(frozen=True)
class Contents:
    """The examples of a split, and what their masks mean.

    Attributes:
        pairs: In a fixed order.
        files: Those that the pairs are read from.
        settings: Whatever else decides the pairs' bytes.
        problems: Files that could not be paired.
        class_names: Those that the data itself gives, if any.
        colours: Each class's (r, g, b), if the masks hold colours.
        values: The class of each mask value, -1 for void, where that is not the value itself.
    """

    pairs: Sequence[ImageAndMask]
    files: Sequence[Path] = ()
    settings: object = None
    problems: Sequence[str] = ()
    class_names: tuple[str, ...] = ()
    colours: tuple[tuple[int, ...], ...] = ()
    values: Mapping[int, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_files(cls, files: Sequence[tuple[Path, Path]], **fields: Any) -> Self:
        """From each image's path and its mask's."""
        pairs = [ImageAndMask(str(a), str(b), functools.partial(_read, a, b)) for a, b in files]
        return cls(pairs, [file for pair in files for file in pair], **fields)


@dataclasses.dataclass(frozen=True)
class Source:
    """A split's place, by which sources compare, and how to `scan` it."""

    place: str
    scan: Callable[[], Contents] = dataclasses.field(compare=False)

    def __str__(self) -> str:
        """Its place."""
        return self.place


def _read(image: Path, mask: Path) -> tuple[bytes, bytes]:
    return image.read_bytes(), mask.read_bytes()
