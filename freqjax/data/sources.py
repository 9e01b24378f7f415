"""What every task's data provides, and how it is opened."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from freqjax.data.bands import Bands
from freqjax.data.images import Facts
from freqjax.data.layout import Layout


class Split(Protocol):
    """Some examples."""

    bands: Bands
    skipped: Sequence[str]  # What is wrong with each file that is left out.

    def __len__(self) -> int:
        """Their number."""

    @property
    def names(self) -> list[str]:
        """What each is called."""

    @property
    def digests(self) -> list[str]:
        """A digest of each one's pixels, which its copies share."""

    @property
    def label_digests(self) -> list[str]:
        """A digest of each one's labels."""

    @property
    def image_keys(self) -> set[str]:
        """Whatever identifies their images in other data sets."""

    @property
    def groups(self) -> list[str]:
        """Each one's subfolder, or other text that may assign it to a split."""

    @property
    def labelled(self) -> np.ndarray:
        """Which of them have something to score."""

    @property
    def facts(self) -> list[Facts]:
        """Of their images."""

    @property
    def image_files(self) -> list[str]:
        """What to call each image of `facts` in a message."""

    def subset(self, chosen: np.ndarray) -> Self:
        """The examples where `chosen` is true."""


Data = TypeVar("Data", bound=Split)


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """How any task reads its data. docs/config.md explains each field, as a `data.*` key."""

    train_split: str = "train"
    val_split: str = "val"
    cache_dir: str = ""
    allow_changes: bool = False
    num_classes: int = 0
    class_names: tuple[str, ...] = ()
    bands: tuple[int, ...] = ()
    intensity_range: tuple[int, ...] = ()
    check_intensity: bool = True


@dataclasses.dataclass(frozen=True)
class SegmentationOptions(DataOptions):
    """The further keys that both segmentation tasks have."""

    image_glob: str = ""
    mask_glob: str = ""
    mask_values: str = "auto"
    max_bad_files: int = 0


@dataclasses.dataclass(frozen=True)
class Reader(Generic[Data]):
    """How one task's data is opened.

    Attributes:
        find_layout: Finds the splits in a folder.
        read_files: Opens one of those, as `read_files(root, source, cache_dir=)`.
        read_arrays: Opens a user's own examples, as `read_arrays(examples, name=)`.
    """

    find_layout: Callable[[Path], Layout[Any]]
    read_files: Callable[..., Data]
    read_arrays: Callable[..., Data]
