"""Class lists and colour tables."""

import re
from pathlib import Path
from typing import Any

from freqjax.errors import InputError

_LISTS = ("classes.txt", "class_names.txt")
_TABLES = ("colours.csv", "colors.csv", "class_dict.csv", "labelmap.txt")
_NO_OBJECT = {
    *("void", "ignore", "ignored", "unlabelled", "unlabeled", "unannotated", "unclassified"),
    *("unknown", "undefined", "none", "nodata", "background", "bg"),
}
_GAP = r'["\s,;:]+'
_ROW = re.compile(rf'"?(.+?){_GAP}(?:#([0-9a-fA-F]{{6}})|(\d+){_GAP}(\d+){_GAP}(\d+))["\s,;:]*')


def read_classes(root: Path) -> dict[str, Any]:
    """The `class_names` and `colours` that a folder's files give; empty if it has none."""
    if tables := table_files(root):
        return _read_table(tables[0])
    for path in (root / name for name in _LISTS):
        if path.is_file():
            return {"class_names": tuple(_lines(path))}
    return {}


def table_files(root: Path) -> list[Path]:
    """The colour tables that a folder has."""
    return [root / name for name in _TABLES if (root / name).is_file()]


def means_no_object(name: str) -> bool:
    """Whether a class's name says that its pixels are unlabelled, or background."""
    return re.sub(r"[\W_\d]", "", name.lower()) in _NO_OBJECT


def read_ade_names(path: Path) -> tuple[str, ...]:
    """The first synonym in each row of ADE20K's objectInfo150.txt."""
    return tuple(line.split("\t")[-1].split(",")[0] for line in _lines(path)[1:])


def _lines(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    if not any(map(str.strip, lines)):
        raise InputError(f"{path} is empty; list one class a line, or remove the file.")
    return list(filter(None, map(str.strip, lines)))


def _read_table(path: Path) -> dict[str, Any]:
    """Each line has a name, then r, g and b or #rrggbb. A header and "#" comments are skipped."""
    names: dict[tuple[int, ...], str] = {}
    for number, line in enumerate(_lines(path)):
        row = _ROW.fullmatch(line[:500])
        if (
            line.startswith("#")
            or not line.strip(",;")
            or (number == 0 and not re.search(r"\d", line))
        ):
            continue
        colour = row and (
            tuple(bytes.fromhex(row[2])) if row[2] else tuple(map(int, row.groups()[2:]))
        )
        if not row or not colour or max(colour) > 255:
            raise InputError(f"{path} has the line {line!r:.80}; write name,r,g,b with 0 to 255.")
        if colour in names:
            raise InputError(f"{path} gives {names[colour]} and {row[1]} one colour; change one.")
        names[colour] = row[1]
    if not names:
        raise InputError(f"{path} lists no colour; add lines of name,r,g,b, or remove the file.")
    return {"class_names": tuple(names.values()), "colours": tuple(names)}
