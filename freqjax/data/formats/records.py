"""What every format's reader gives, and both segmentation tasks take."""

import collections
import contextlib
import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from freqjax.data.geometry import Size
from freqjax.errors import InputError

Id = int | str
# An object as COCO writes it, with "id", "category_id" and "segmentation". The fields "bbox",
# "area" and "iscrowd" are optional.
Annotation = dict[str, Any]

MAX_INSTANCES = 10_000
MASK_VALUES = ("auto", "classes", "objects")  # The choices of `data.mask_values`.


class Region(enum.Enum):
    """The "category_id" of an annotation that outlines no object."""

    BACKGROUND = enum.auto()
    IGNORED = enum.auto()


@dataclasses.dataclass(frozen=True, slots=True)
class Embedded:
    """An encoded image that is not a file of its own. It is used as a `Path` is."""

    name: str
    read_bytes: Callable[[], bytes]

    def __str__(self) -> str:
        """What to call it in a message."""
        return self.name


File = Path | Embedded


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """An image with a mask, objects or both. Nothing is read until a task asks for it.

    Attributes:
        image: The image.
        mask: An image of the same size, whose values are classes or the numbers of objects.
        objects: Reads the objects, given the (height, width) of the image.
        object_files: The files that `objects` reads, apart from those that all records share.
        size: The (height, width) that the annotations state, with 0 for an unstated side.
        name: The image's name in the annotations. By default, its path in the data folder.
        id: The image's id in the annotations, or what reads it. By default, its position from 1.
    """

    image: File
    mask: File | None = None
    objects: Callable[[Size], list[Annotation]] | None = None
    object_files: Sequence[File] = ()
    size: Size = (0, 0)
    name: str = ""
    id: Id | Callable[[], Id] | None = None


@dataclasses.dataclass(frozen=True)
class Contents:
    """The records of a split, and what their labels mean.

    Attributes:
        records: In a fixed order.
        files: The files that all records are read from, such as a COCO file.
        settings: Anything else that decides what the records hold.
        problems: What is wrong with each file that gave no record.
        categories: The name of each "category_id" of the objects. Empty if there are only masks.
        mask_values: "classes" or "objects", if the format says what the masks' values are.
        class_names: The masks' classes, if the data lists them.
        colours: Each class's (r, g, b), if the data has a colour table.
        default_colours: The same for masks that hold colours though the data has no table.
        values: The class of each mask value, -1 for void, where that is not the value itself.
    """

    records: Sequence[Record]
    files: Sequence[Path] = ()
    settings: object = None
    problems: Sequence[str] = ()
    categories: Mapping[Id, str] = dataclasses.field(default_factory=dict)
    mask_values: str = ""
    class_names: tuple[str, ...] = ()
    colours: tuple[tuple[int, ...], ...] = ()
    default_colours: tuple[tuple[int, ...], ...] = ()
    values: Mapping[int, int] = dataclasses.field(default_factory=dict)

    @property
    def has_masks(self) -> bool:
        """Whether the records have masks. Either all do or none does."""
        return any(record.mask for record in self.records)


@dataclasses.dataclass(frozen=True)
class Source:
    """A split's place, by which sources compare, and how to `scan` it."""

    place: str
    scan: Callable[[], Contents] = dataclasses.field(compare=False)

    def __str__(self) -> str:
        """Its place."""
        return self.place


def distinct_names(categories: Mapping[Id, str]) -> dict[Id, str]:
    """Adds the id to each name that several categories share."""
    counts = collections.Counter(categories.values())
    return {key: x if counts[x] == 1 else f"{x} ({key})" for key, x in categories.items()}


@contextlib.contextmanager
def naming(subject: object) -> Iterator[None]:
    """Puts `subject`, such as a file, before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject} {error}") from error
