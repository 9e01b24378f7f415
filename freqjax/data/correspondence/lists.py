"""Pair lists in CSV: a user's own, PF-PASCAL's and PF-WILLOW's."""

import contextlib
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Hashable, Iterator
from pathlib import Path

import numpy as np

from freqjax.data.correspondence import pascal
from freqjax.data.correspondence.pair import Pair, PairList, visible
from freqjax.data.correspondence.rows import Row, into_pairs
from freqjax.data.table import Table, is_blank, read_table
from freqjax.errors import InputError, refuse

_IMAGES = ("sourceimage", "targetimage")
_COORDINATES = ("sourcex", "sourcey", "targetx", "targety")
_SYNONYMS = {
    **dict(zip(("source", "target", "imagea", "imageb"), _IMAGES * 2, strict=True)),
    **dict(zip(("xa", "ya", "xb", "yb"), _COORDINATES, strict=True)),
    "category": "class",
}
_SPLITS = ("split", "subset", "set")  # The first that a list has counts.
_KNOWN = (*_IMAGES, *_COORDINATES, "class", "flip", "sourcebox", "split")
_WILLOW_COLUMNS = [*_IMAGES, *(name for name in _COORDINATES for _ in range(10))]
_FLAGS = {"": False, "0": False, "0.0": False, "false": False, "no": False}
_FLAGS |= {"1": True, "1.0": True, "true": True, "yes": True}


def read_csv(root: Path, path: Path, *, labelled: bool = True) -> PairList:
    """Images are looked for from the file's folder, then from `root`, then from above it.

    Unless it is `labelled`, a list needs no source points, nor any points, nor its images to exist.
    """

    def is_willow(header: list[str]) -> bool:
        return path.stem.startswith("test_pairs") and len(header) == len(_WILLOW_COLUMNS)

    table = read_table(
        path, lambda header: is_willow(header) or set(_IMAGES) <= set(map(_meaning, header))
    )
    if table is None:
        raise InputError(
            f"{path} has no header that names the columns source_image and target_image. Keypoints "
            "go in source_x, source_y, target_x and target_y, one to a row."
        )
    if repeated := [
        name for name in table.header if _meaning(name) in _KNOWN and table.header.count(name) > 1
    ]:
        raise InputError(f"{path} has two columns called {repeated[0]}; remove one.")
    willow = is_willow(table.header)
    columns = _WILLOW_COLUMNS if willow else list(map(_meaning, table.header))
    reader = _Reader(
        table, columns, (path.parent, root, root.parent), by_folder=willow, labelled=labelled
    )
    pairs = list(reader.pairs(path))
    refuse(f"{path} cannot be used as it is:", reader.problems)
    return PairList(pairs, "keypoint_box" if willow else "image")


def _meaning(column: str) -> str:
    """XA1, XA2, ... all hold the source's x."""
    bare = re.sub(r"(?<=[xyab])\d+$", "", column)
    return _SYNONYMS.get(bare, bare)


class _Reader:
    def __init__(
        self,
        table: Table,
        columns: list[str],
        bases: tuple[Path, ...],
        by_folder: bool,
        labelled: bool,
    ) -> None:
        self.problems: list[str] = []
        self._labelled = labelled
        self._table, self._bases, self._by_folder = table, bases, by_folder
        self._places = {
            name: [n for n, column in enumerate(columns) if column == name] for name in _KNOWN
        }
        self._places["split"] = [columns.index(name) for name in _SPLITS if name in columns][:1]
        self._spellings: dict[str, str] = {}  # The first one of each class.
        self._annotations = pascal.Annotations()
        self._locate = functools.cache(self._search)

    def pairs(self, path: Path) -> Iterator[Pair]:
        """A row is a pair, but rows with one keypoint each are joined by their images."""
        joined = []
        for rows in self._rows_by_images():
            try:
                joined += into_pairs(rows, self._read)
            except InputError as error:
                self.problems.append(str(error))
        for rows in sorted(joined, key=lambda rows: rows[0].line):
            parts = []
            for row in rows:
                with self._noting(f"line {row.line}"):
                    parts.append(self._parse(f"{path}, line {row.line}", row.cells))
            if len(parts) == len(rows):
                with self._noting(parts[0].origin):
                    points = np.concatenate([part.points for part in parts])
                    points = visible(points) if len(points) else points
                    yield dataclasses.replace(parts[0], points=points)

    @contextlib.contextmanager
    def _noting(self, place: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(f"{place} {error}")

    def _rows_by_images(self) -> list[list[Row]]:
        """A keypoint's row may leave out the names of the row above, as merged cells do."""
        groups: dict[object, list[Row]] = {}
        above: dict[str, str] = {}
        for index, (line, texts) in enumerate(self._table.rows):
            with self._noting(f"line {line}"):
                cells = self._cells(texts)
                point = tuple(cells[name] for name in _COORDINATES)
                is_keypoint = bool(self._places["targetx"]) and ";" not in "".join(point)
                if is_keypoint and all(cells[name] in ("", above.get(name)) for name in _IMAGES):
                    cells |= above
                above = {name: cells[name] for name in _IMAGES} if is_keypoint else {}
                for name in (name for name in _IMAGES if not cells[name]):
                    raise InputError(
                        f"has no {name.removesuffix('image')}_image; name both images on the first "
                        "row of each pair"
                    )
                images = tuple(self._locate(cells[name]) for name in _IMAGES)
                row = Row(line, index, cells, point)
                groups.setdefault(images if is_keypoint else line, []).append(row)
        return list(groups.values())

    def _cells(self, row: list[str]) -> dict[str, str]:
        expected = len(self._table.header)
        if any(row[expected:]):
            raise InputError(
                f"has more than the header's {expected} cells; quote any that hold "
                f"{self._table.delimiter!r}"
            )
        row = row + [""] * (expected - len(row))
        return {name: ";".join(row[n] for n in places) for name, places in self._places.items()}

    def _read(self, column: str, text: str) -> Hashable:
        """What a cell means, however it is spelt. `_parse` refuses a bad one."""
        if is_blank(text):
            return None
        if column == "sourcebox":
            with contextlib.suppress(InputError):
                return self._numbers(text).tobytes()
        text = unicodedata.normalize("NFKC", text).casefold()
        return _FLAGS.get(text, text) if column == "flip" else text

    def _parse(self, origin: str, cells: dict[str, str]) -> Pair:
        source, target = (self._locate(cells[name]) for name in _IMAGES)
        if cells["flip"].lower() not in _FLAGS:
            raise InputError(f"has the flip {cells['flip']!r}; use 0 or 1")
        category, box = source.parent.name if self._by_folder else cells["class"], None
        category = unicodedata.normalize("NFKC", category)
        category = self._spellings.setdefault(category.casefold(), category)
        if cells["sourcebox"]:
            box = self._numbers(cells["sourcebox"])
            if box.shape != (4,) or not (box[2:] > box[:2]).all():
                raise InputError(
                    f"has the source_box {cells['sourcebox']!r}; write it as x0;y0;x1;y1"
                )
        axes = [self._numbers(cells[name]) for name in _COORDINATES if self._places[name]]
        if pascal_class := pascal.class_of(source, category):
            category = pascal_class
            points, box = self._annotations.of(source, category)
            axes = axes or [*points.T, *self._annotations.of(target, category)[0].T]
        if not self._labelled:
            targets = [self._numbers(cells[name]) for name in _COORDINATES[2:]]
            if not cells["targetx"]:
                targets = axes[2:] if pascal_class else [np.zeros(0)] * 2
            axes = targets * 2
        if len(axes) != 4:
            raise InputError(
                "needs the columns source_x, source_y, target_x and target_y, or PF-PASCAL's class "
                "number and Annotations folder"
            )
        if len({len(axis) for axis in axes}) > 1:
            raise InputError(
                f"has {[len(axis) for axis in axes]} coordinates; give as many of each"
            )
        return Pair(
            origin,
            source,
            target,
            np.stack(axes, axis=1),
            category,
            box,
            _FLAGS[cells["flip"].lower()],
            cells["split"],
        )

    def _numbers(self, text: str) -> np.ndarray:
        return np.array([self._table.number(part) for part in text.split(";")])

    def _search(self, name: str) -> Path:
        """The published lists begin with their archive's folder, which may have been renamed."""
        path = Path(name.replace("\\", "/"))
        names = [path, Path(*path.parts[1:])] if name.startswith("PF-") else [path]
        for candidate in (base / name for name in names for base in self._bases):
            if "\0" not in name and candidate.is_file():
                return candidate.resolve()
        if not self._labelled:
            return self._bases[0] / path
        raise InputError(
            f"names the image {name!r}, which is not in {self._bases[0]}; mend the path"
        )
