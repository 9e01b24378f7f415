"""Which files to predict, what to call their results, and where those may safely go."""

import itertools
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from freqjax.data.walk import image_files
from freqjax.errors import InputError

SUMMARY = "predictions.json"
_FOLDERS = ("masks", "overlays", "flows")
_INFO = {"description": "freqjax predictions"}


class Output:
    """A folder for results. Only files that an earlier prediction wrote there are ever replaced."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        """Nothing is written yet."""
        if "://" in str(folder):
            raise InputError(f"The output must be a local or mounted folder, got {folder}.")
        self.folder = Path(folder).expanduser().resolve()
        self._own = [(self.folder / name).resolve() for name in (SUMMARY, *_FOLDERS)]
        taken = [path for path in self._own if path.is_file() or any(path.glob("*"))]
        if taken and not self._is_earlier_output():
            raise InputError(
                f"{taken[0]} holds something else than predictions. Use another --output."
            )

    def holds(self, file: Path) -> bool:
        """Whether a file lies where results go."""
        return any(map(file.resolve().is_relative_to, self._own))

    def begin(self, inputs: Iterable[Path]) -> None:
        """Refuses inputs that a result could replace, and marks the folder."""
        for file in filter(self.holds, inputs):
            raise InputError(f"The input {file} lies where results go. Use another --output.")
        if not self._is_earlier_output():
            self.summarise({})

    def path(self, kind: str, name: str, suffix: str) -> Path:
        """Where a result goes. Its folder exists."""
        path = self.folder / kind / f"{name}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # It may be a link to another file.
        return path

    def summarise(self, content: dict[str, Any]) -> None:
        """Writes predictions.json, whole or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f".{SUMMARY}.tmp"
        draft.write_text(json.dumps({"info": _INFO, **content}) + "\n")
        draft.replace(self.folder / SUMMARY)

    def _is_earlier_output(self) -> bool:
        start = json.dumps({"info": _INFO})[:-1].encode()
        if not (self.folder / SUMMARY).is_file():
            return False
        with (self.folder / SUMMARY).open("rb") as file:
            return file.read(len(start)) == start


def find_images(inputs: Sequence[Path], output: Output) -> dict[str, Path]:
    """Each given file and each image below a given folder, once, under a name of its own."""
    found: dict[Path, tuple[Path, str]] = {}
    for given in inputs:
        files = (
            [file for file in image_files(given) if not output.holds(file)]
            if given.is_dir()
            else [given]
        )
        if not files:
            raise InputError(f"{given} holds no image.")
        for file in files:
            inner = file.relative_to(given) if given.is_dir() else Path(file.name)
            found.setdefault(file.absolute(), (file, str(inner).removesuffix(inner.suffix)))
    names = distinct([stem for _, stem in found.values()])
    return dict(zip(names, (file for file, _ in found.values()), strict=True))


def distinct(names: Sequence[str]) -> list[str]:
    """Later namesakes get "_2", "_3" and so on. Letter case tells no two names apart."""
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
