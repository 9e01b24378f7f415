"""The splits that a data set has on disk, and which names mean the same split."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from freqjax.errors import InputError

Source = TypeVar("Source")
Other = TypeVar("Other")

NAMING_SPLITS = "data.train_split and data.val_split name the splits."

_ROLES = {
    "train": ("train", "training", "trn"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_LOOSE_VAL = ("dev", "eval", "evaluation", "holdout", "heldout")
_ENDING = r"(set|data|dataset|split|images|imgs)?(\d{4})?"


def role(name: str) -> str:
    """Returns "train", "val" or "test" for a name such as Train, val2017 or test_set; else ""."""
    for found, words in _ROLES.items():
        if re.fullmatch(f"({'|'.join(words)}){_ENDING}", _plain(name)):
            return found
    return ""


def role_in_path(path: str) -> str:
    """The role that any word in a path suggests, as in site_a/val-01; the last such word counts."""
    for word in reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)):
        if found := role(word) or "val" * (word.lower() in _LOOSE_VAL):
            return found
    return ""


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@dataclasses.dataclass(frozen=True)
class Layout(Generic[Source]):
    """What a reader has found in a data folder. `data/splits.py` decides how each split is used.

    Attributes:
        root: The folder.
        splits: Each split's name on disk, and where it is. A source may have several names.
        needs: Says, for a split's name, which files it would take.
        only: The source that holds all the data, if there is just one.
        may_hold_out: False for a published data set, which must have its own validation split.
        format: The name of the format, for the user.
    """

    root: Path
    splits: Sequence[tuple[str, Source]]
    needs: Callable[[str], str]
    only: Source | None = None
    may_hold_out: bool = True
    format: str = ""

    def find(self, split: str) -> Source | None:
        """The source of this name, or else of this name in another spelling, or of this role."""
        tests: list[Callable[[str], bool]] = [
            lambda name: name == split,
            lambda name: _plain(name) == _plain(split),
            lambda name: role(name) == split,
        ]
        for test in tests:
            found = list(dict.fromkeys(source for name, source in self.splits if test(name)))
            if len(found) > 1:
                raise InputError(
                    f"Both {found[0]} and {found[1]} could hold the split {split!r}. Move one "
                    "away, or give the full name, such as train2017, in data.train_split or "
                    "data.val_split."
                )
            if found:
                return found[0]
        return None

    def find_training(self, split: str) -> Source | None:
        """As `find`, but "train" is also all of the data where that is not divided."""
        return self.find(split) or (self.only if split == "train" else None)

    def map(self, change: Callable[[Source], Other]) -> "Layout[Other]":
        """The same layout with `change` applied to each source."""
        splits = [(name, change(source)) for name, source in self.splits]
        only = None if self.only is None else change(self.only)
        return Layout(self.root, splits, self.needs, only, self.may_hold_out, self.format)

    def missing(self, split: str) -> InputError:
        """The error for a split that is not there."""
        names = list(dict.fromkeys(name for name, _ in self.splits))
        others = f" It has {', '.join(names[:8])}." if names else ""
        read_as = f", read as {self.format}," if self.format else ""
        return InputError(
            f"{self.root}{read_as} has no split {split!r}: {self.needs(split)}{others}"
        )
