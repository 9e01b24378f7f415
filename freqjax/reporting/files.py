"""Which files to predict, what to call their results, and where those may safely go."""

import itertools
import json
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from freqjax.data import walk
from freqjax.errors import InputError
from freqjax.reporting.ledger import Ledger

SUMMARY = "predictions.json"
_FOLDERS = ("masks", "overlays", "flows")
_INFO = {"description": "freqjax predictions"}
_log = logging.getLogger(__name__)


class Output:
    """A folder for results. Only bytes that an earlier prediction wrote there are ever replaced.

    Attributes:
        ledger: Writes the files.
        failed: Why each input that has no result has none.
        skipped: The files in the given folders that are no images.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        """Nothing is written yet."""
        if "://" in str(folder):
            raise InputError(f"The output must be a local or mounted folder, got {folder}.")
        self.folder = Path(folder).expanduser().resolve()
        self.ledger = Ledger(self.folder)
        self.failed: list[str] = []
        self.skipped: list[str] = []
        self._own = [(self.folder / name).resolve() for name in (SUMMARY, *_FOLDERS)]
        is_recorded = self.ledger.has_written(SUMMARY)
        self._is_unrecorded = not is_recorded and _is_summary(self.folder / SUMMARY)
        if self._is_unrecorded:
            return
        taken = [path for path in self._own if path.is_file() or any(path.glob("*"))]
        if taken and not is_recorded:
            raise InputError(
                f"{taken[0]} holds something else than predictions. Use another --output."
            )
        self.ledger.check(SUMMARY)

    def holds(self, file: Path) -> bool:
        """Whether a file lies where results go."""
        return any(map(Path(os.path.realpath(file)).is_relative_to, self._own))

    def begin(self, inputs: Iterable[Path]) -> None:
        """Refuses inputs that a result could replace. Renames a summary that the ledger lacks."""
        for file in filter(self.holds, inputs):
            raise InputError(f"The input {file} lies where results go. Use another --output.")
        if self._is_unrecorded:  # Nothing tells whether it was edited.
            names = (self.folder / f"predictions.{number}.json" for number in itertools.count(1))
            kept = (self.folder / SUMMARY).rename(next(n for n in names if not os.path.lexists(n)))
            _log.info("The earlier %s is kept as %s", SUMMARY, kept)
        if not os.path.lexists(self.folder / SUMMARY):
            self.summarise({})  # Marks the folder as one of predictions.

    def summarise(self, content: dict[str, Any]) -> None:
        """Writes predictions.json, whole or not at all."""
        summary = {"info": _INFO, **content, "failed": self.failed, "skipped": self.skipped}
        self.ledger.write({SUMMARY: (json.dumps(summary) + "\n").encode()})


def _is_summary(path: Path) -> bool:
    start = json.dumps({"info": _INFO})[:-1].encode()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start


def find_images(inputs: Sequence[Path], output: Output) -> dict[str, Path]:
    """Each given file and each image below a given folder, once, under a name of its own."""
    found: dict[Path, tuple[Path, str]] = {}
    for given in inputs:
        for file in _images_below(given, output) if given.is_dir() else [given]:
            inner = file.relative_to(given) if given.is_dir() else Path(file.name)
            place = Path(os.path.realpath(file.parent), file.name)
            found.setdefault(place, (file, str(inner).removesuffix(inner.suffix)))
    if output.skipped:
        _log.info("Skipped %d non-image files, such as %s", len(output.skipped), output.skipped[0])
    names = distinct([stem for _, stem in found.values()])
    return dict(zip(names, (file for file, _ in found.values()), strict=True))


def _images_below(folder: Path, output: Output) -> list[Path]:
    """Other files, and those that cannot be reached, are listed in `output`."""
    files = walk.scan(folder)
    images = [file for file in files.images if not output.holds(file)]
    if not images and not files.problems:
        raise InputError(f"{folder} holds no image.")
    output.failed += [text for text in files.problems.values() if text not in output.failed]
    output.skipped += [str(file) for file in files.others if not output.holds(file)]
    return images


def distinct(names: Sequence[str]) -> list[str]:
    """Adds "_2", "_3" and so on to repeated names. Names that differ only in case are repeats."""
    reserved, counters, result = set(map(str.casefold, names)), {}, []
    for name in names:
        if name.casefold() not in counters:
            counters[name.casefold()] = itertools.count(2)
            result.append(name)
            continue
        options = (f"{name}_{number}" for number in counters[name.casefold()])
        result.append(next(option for option in options if option.casefold() not in reserved))
        reserved.add(result[-1].casefold())
    return result
