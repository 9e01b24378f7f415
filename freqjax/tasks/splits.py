"""A run's splits. Where the data has no validation file, some training examples are held out."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from ml_collections import ConfigDict

from freqjax.errors import InputError

_HELD_OUT_SHARE = 0.1
_log = logging.getLogger(__name__)


class Divisible(Protocol):
    """The examples of one file."""

    @property
    def names(self) -> list[str]:
        """A lasting name for each. Namesakes stay on one side of the divide."""

    @property
    def labelled(self) -> np.ndarray:
        """Which of them have something to score."""

    def subset(self, chosen: np.ndarray) -> Self:
        """Those that booleans choose."""


Data = TypeVar("Data", bound=Divisible)


class Splits(Generic[Data]):
    """Opens each file once.

    Attributes:
        held_out: Names of the training file's examples that serve as the validation split.
    """

    def __init__(
        self,
        options: ConfigDict,
        find: Callable[[Path, str], Path],
        read: Callable[..., Data],
        held_out: Sequence[str] = (),
    ) -> None:
        """Takes the config's `data`, `find(root, split)` and `read(root, file, cache_dir=...)`."""
        self.held_out = list(held_out)
        self._options, self._find, self._read = options, find, read
        self._files: dict[Path, Data] = {}

    def __getitem__(self, name: str) -> Data:
        """A split by name. Other data, which lacks the held-out examples, is not divided."""
        data, options = self._whole(name), self._options
        is_divided = name in (options.train_split, options.val_split) and self.held_out
        if not is_divided or not set(self.held_out) <= set(data.names) or not self._share_a_file():
            return data
        return data.subset(np.isin(data.names, self.held_out) == (name == options.val_split))

    def hold_out_if_needed(self) -> None:
        """Chooses a tenth of the labelled examples, whatever the run's seed."""
        options = self._options
        if options.val_split in ("", options.train_split) or not self._share_a_file():
            return
        data, source = self._whole(options.train_split), self._file(options.train_split)
        names = sorted(set(data.subset(data.labelled).names))
        if len(names) < 2:
            raise InputError(
                f"{source} has too few labelled examples to hold any out. Add a validation split, "
                "or train without one: --config.data.val_split=''"
            )
        count = max(round(_HELD_OUT_SHARE * len(names)), 1)
        self.held_out = sorted(
            np.random.default_rng(0).choice(names, count, replace=False).tolist()
        )
        _log.info("There is no validation file, so %d examples of %s are held out", count, source)

    def _share_a_file(self) -> bool:
        return self._file(self._options.train_split) == self._file(self._options.val_split)

    def _file(self, name: str) -> Path:
        return self._find(self._root(), name)

    def _root(self) -> Path:
        if not self._options.path:
            raise InputError("No data folder is set. Give --config.data.path=DIR.")
        return Path(self._options.path).expanduser().resolve()

    def _whole(self, name: str) -> Data:
        source = self._file(name)
        if source not in self._files:
            self._files[source] = self._read(
                self._root(), source, cache_dir=self._options.cache_dir
            )
        return self._files[source]
