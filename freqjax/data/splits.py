"""What a split's name means, for training and for scoring. No other module decides that."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, Generic

import numpy as np

from freqjax.data import digests
from freqjax.data.bands import Bands
from freqjax.data.history import History
from freqjax.data.layout import Layout, role, role_in_path
from freqjax.data.sources import Data, DataOptions, Reader, Split
from freqjax.errors import InputError

_HELD_OUT_SHARE = 0.1
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Selection(Generic[Data]):
    """The examples that a split's name stands for.

    Attributes:
        data: The examples.
        title: The name that was asked for; or for data that lacks the split, "all" or "unseen".
        num_left_out: How many of such data's examples are left out, as the model trained on them.
    """

    data: Data
    title: str
    num_left_out: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class _Given:
    """A split that the user gave by itself: a path, or a sequence of examples."""

    name: str
    examples: Any

    def __str__(self) -> str:
        return self.examples if isinstance(self.examples, str) else f"the {self.name} data"


def data_root(path: str) -> Path:
    """Where `data.path` points."""
    if not path:
        raise InputError("No data folder is set. Give --data=DIR, or --config.data.path=DIR.")
    return Path(path) if _is_name(path) else Path(path).expanduser().resolve()


def data_exists(path: str) -> bool:
    """Whether `data.path` is on this machine, or names generated or TFDS data."""
    return _is_name(path) or os.path.exists(os.path.expanduser(path))


def _is_name(path: str) -> bool:
    return path.startswith(("generated:", "tfds:", "gs://"))


def content_digest(data: Split) -> str:
    """One digest of examples and their labels, whatever their names and order."""
    return digests.of_value(sorted(zip(data.digests, data.label_digests, strict=True)))


def _among(values: Iterable[str], known: frozenset[str]) -> np.ndarray:
    return np.array([value in known for value in values], bool)


class Splits(Generic[Data]):
    """The splits of some data, as a model with a given history may use them.

    Attributes:
        bands: How the examples' images are read.
        history: What the model has trained on. `begin_training` adds this run's examples.
        held_out_names: The examples that `begin_training` has held out.
        validation: The split to validate on, or "" if there is none.
    """

    def __init__(
        self, train: Any, val: Any, options: DataOptions, reader: Reader[Data], history: History
    ) -> None:
        """`train` is a path or a sequence of examples. So is `val`, or None for `train`'s own."""
        self.history, self.validation, self.bands = history, options.val_split, Bands()
        self.held_out_names: list[str] = []
        self._train, self._val, self._options, self._reader = train, val, options, reader
        self._sources: dict[Hashable, Data] = {}
        self._selections: dict[str, Selection[Data]] = {}

    def __getitem__(self, name: str) -> Data:
        """The examples of a split."""
        return self.select(name).data

    @property
    def format(self) -> str:
        """The name of the training data's format; "" for a user's own examples."""
        return self._layout.format

    def select(self, name: str) -> Selection[Data]:
        """A split that the data has is taken as it is, less what is held out of training.

        Where the data has no validation split, "val" is the run's held-out examples. In other data
        of that kind, it is every example that the model has not trained on.
        """
        if name not in self._selections:
            self._selections[name] = self._select(name)
        self._selections[name].data.bands = self.bands
        return self._selections[name]

    def count_trained_on(self, name: str) -> int | None:
        """How many of a split's examples the model has trained on; None if that is not known."""
        count = int(_among(self[name].digests, self.history.trained_on).sum())
        return count or (0 if self.history.complete and not self.history.named else None)

    def open_for_training(self) -> list[Data]:
        """The training source and any other for validation. Their errors are raised as one."""
        options, errors = self._options, []
        try:
            self._pool()
        except InputError as error:
            errors.append(str(error))
        try:
            if options.val_split and (source := self._layout.find(options.val_split)):
                self._whole(source)
        except InputError as error:
            errors.append(str(error))
        if errors:
            raise InputError("\n".join(dict.fromkeys(errors)))
        return list(self._sources.values())

    def begin_training(self) -> None:
        """Holds examples out if need be, and adds the others to the history."""
        resuming = self.history.resumed
        self._complete_named_record()
        options, pool, earlier = self._options, self._pool(), self.history
        holds_out = options.val_split not in ("", options.train_split) and (
            self._given(options.val_split) is None
        )
        held_out = earlier.held_out & frozenset(pool.digests if resuming or holds_out else ())
        if holds_out and not self._may_stand_in(options.val_split):
            raise self._layout.missing(options.val_split)
        if holds_out and (not resuming or (options.allow_changes and not held_out)):
            held_out |= self._choose_held_out(pool, held_out)
        is_held_out = _among(pool.digests, held_out)
        training = pool.subset(~is_held_out)
        if not len(training):
            raise InputError(f"{self._layout.root} holds only held-out examples. Restore the rest.")
        self.history = History(
            earlier.trained_on | {*training.digests, *training.image_keys},
            held_out,
            content_digest(training),
            earlier.complete,
        )
        if resuming and earlier.training_digest != self.history.training_digest:
            self._check_change(training, earlier)
        self.held_out_names = sorted(pool.subset(is_held_out).names)
        self.validation = "" if holds_out and not held_out else options.val_split
        self._selections.clear()
        self._report_validation(holds_out)

    def _choose_held_out(self, pool: Data, kept: frozenset[str]) -> frozenset[str]:
        """A tenth of the labelled examples that are new to the model: those of lowest digest."""
        labelled = pool.subset(pool.labelled).digests
        if len(labelled) < 2 and not kept:
            raise InputError(
                f"{self._training_source} has too few labelled examples to hold any out. Add a "
                "validation split, or train without one: --config.data.val_split=''"
            )
        new = sorted(set(labelled) - self.history.trained_on - kept)
        # An export does not say what it trained on. But if that was this data, or half of it, then
        # it held out the lowest tenth of that, which includes the lowest twentieth of this.
        share = _HELD_OUT_SHARE if self.history.complete else _HELD_OUT_SHARE / 2
        count = max(round(share * len(new)), 0 if kept else 1)
        return frozenset(new[: min(count, len(set(labelled)) - 1)])

    def _check_change(self, training: Data, earlier: History) -> None:
        new = int((~_among(training.digests, earlier.trained_on)).sum())
        change = (
            f"{new} of the {len(training)} training examples in {self._layout.root} are new to it"
            if new
            else f"examples in {self._layout.root} were removed, repeated or labelled anew"
        )
        if not self._options.allow_changes:
            raise InputError(
                f"The work directory holds a run on other data: {change}. Use a new --workdir, "
                "with train.init_from to start from this run's weights. Or go on with the changed "
                "data: --config.data.allow_changes=True"
            )
        _log.info("The run goes on with changed data: %s", change)

    def _report_validation(self, holds_out: bool) -> None:
        if holds_out and not self.validation:
            _log.warning(
                "There is no validation split, and each example is trained on or is a copy of one "
                "that is. So this run does not validate. Add a validation split for that."
            )
        elif holds_out:
            _log.info(
                "There is no validation split, so %d examples of %s are held out",
                *(len(self.held_out_names), self._training_source),
            )
        elif self.validation and (count := self.count_trained_on(self.validation)):
            _log.warning(
                "%d of the %d examples of %s are also trained on, so its scores are too high",
                *(count, len(self[self.validation]), self.validation),
            )

    def _select(self, name: str) -> Selection[Data]:
        if self.history.named and self.history.named.held_out:
            self._complete_named_record()
        if name == self._options.train_split:
            pool = self._pool()
            data = pool.subset(~_among(pool.digests, self.history.held_out))
            if not len(data):
                raise InputError(
                    f"{self._layout.root} has only held-out examples; use --split=val."
                )
            return Selection(data, name)
        if (given := self._given(name)) is not None:
            return Selection(given, name)
        self._complete_named_record()
        if not self._may_stand_in(name):
            raise self._layout.missing(name)
        pool, history = self._pool(), self.history
        trained, held = (_among(pool.digests, x) for x in (history.trained_on, history.held_out))
        held_digests = set(pool.subset(held).digests)
        if trained.any() and 2 * len(held_digests) >= len(history.held_out) > 0:  # Its own data.
            return Selection(pool.subset(held), name)
        if trained.all():
            raise InputError(
                f"{self._layout.root} has no split {name!r} of its own, and the model has trained "
                f"on all of its examples. Give other data, or --split={self._options.train_split}."
            )
        is_named = self._layout.find(name) is not None or (held | trained).all()
        title = name if is_named else "unseen" if trained.any() else "all"
        return Selection(pool.subset(~trained), title, int(trained.sum()))

    def _may_stand_in(self, name: str) -> bool:
        """Whether examples of the training source may serve as a split that the data lacks."""
        layout = self._layout
        if self._training_source is None or not layout.may_hold_out:
            return False
        if name == "val" or layout.find(name):
            return True
        if name == self._options.val_split and self.history.held_out:
            return True
        is_other_data = self.history.trained_on.isdisjoint(self._pool().digests)
        is_known = self.history.complete and bool(self.history.training_digest)
        return role(name) == "test" and layout.root == layout.only and is_known and is_other_data

    def _given(self, name: str) -> Data | None:
        """The examples that the data itself sets apart from training under this name."""
        source = self._layout.find(name)
        if source and source != self._training_source:
            return self._whole(source)
        if self._training_source is None or not (wanted := role_in_path(name)):
            return None
        chosen = self._roles == wanted
        return self._whole(self._training_source).subset(chosen) if chosen.any() else None

    def _pool(self) -> Data:
        """The training examples together with any that are held out of them."""
        if self._training_source is None:
            raise self._layout.missing(self._options.train_split)
        pool = self._whole(self._training_source).subset(np.isin(self._roles, ("", "train")))
        if not len(pool):
            raise self._layout.missing(self._options.train_split)
        return pool

    @functools.cached_property
    def _roles(self) -> np.ndarray:
        """Each example's role where the training source holds several splits; else all ""."""
        groups = self._whole(self._training_source).groups
        of_group = {group: role_in_path(group) for group in set(groups)}
        has_val = self._layout.find("val") not in (None, self._training_source)
        if has_val or len(set(of_group.values()) - {""}) < 2:
            of_group = dict.fromkeys(of_group, "")
        return np.array([of_group[group] for group in groups])

    @functools.cached_property
    def _layout(self) -> Layout[Any]:
        options = self._options
        if isinstance(self._train, str):
            layout = self._reader.find_layout(data_root(self._train))
        else:
            given = _Given("train", self._train)
            splits = [(options.train_split, given)]
            layout = Layout(Path(str(given)), splits, lambda _: "give it as `val`.", given)
        if self._val is None or not options.val_split:
            return layout
        others = [
            (name, source)
            for name, source in layout.splits
            if name != options.val_split and role(name) != "val"
        ]
        splits = [*others, (options.val_split, _Given("val", self._val))]
        return dataclasses.replace(layout, splits=splits)

    @functools.cached_property
    def _training_source(self) -> Any:
        return self._layout.find_training(self._options.train_split)

    def _whole(self, source: Hashable) -> Data:
        if source not in self._sources:
            self._sources[source] = self._read(source)
        return self._sources[source]

    def _read(self, source: Hashable) -> Data:
        path = self._train
        if isinstance(source, _Given):
            if not isinstance(path := source.examples, str):
                return self._reader.read_arrays(source.examples, name=source.name)
            layout = self._reader.find_layout(data_root(path))
            if not (source := layout.find(self._options.val_split) or layout.only):
                raise layout.missing(self._options.val_split)
        return self._reader.read_files(data_root(path), source, cache_dir=self._options.cache_dir)

    def _complete_named_record(self) -> None:
        """Works out a format 1 run's history from its folder, or from this one if that is gone."""
        if not (named := self.history.named):
            return
        earlier = dataclasses.replace(self.history, named=None)
        self.history = dataclasses.replace(earlier, complete=False)
        is_there = data_exists(named.path)
        is_folder = is_there and isinstance(self._train, str)
        is_here = is_folder and data_root(named.path) == data_root(self._train)
        places = [self] if is_here or named.held_out or earlier.resumed else []
        if is_there and not is_here:
            options = dataclasses.replace(self._options, train_split=named.train_split)
            places.insert(0, Splits(named.path, None, options, self._reader, History()))
        for place in places:
            with contextlib.suppress(InputError):  # The folder may hold anything by now.
                if found := place._history_by_names(earlier, named.held_out):
                    self.history = found
                    return

    def _history_by_names(self, earlier: History, held_out: frozenset[str]) -> History | None:
        """The history of a run that trained on all of this data but the examples of these names."""
        pool, sources = self._pool(), [self._whole(self._training_source)]
        if not held_out <= set(sources[0].names):  # Format 1 pooled folders such as Train and Val.
            sources += map(self._whole, filter(None, map(self._layout.find, ("val", "test"))))
        trained, held = set(earlier.trained_on), set[str]()
        for data in sources:
            is_held = _among(data.names, held_out)
            rest = data.subset(~is_held)
            trained |= {*rest.digests, *rest.image_keys}
            held |= set(data.subset(is_held).digests)
        if held_out and not held:
            return None
        unseen = frozenset(held - trained)
        digest = content_digest(pool.subset(~_among(pool.digests, unseen)))
        return History(frozenset(trained), unseen, digest, earlier.complete)
