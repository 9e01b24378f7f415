"""Class lists and colour tables."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from freqjax.data.formats.records import naming
from freqjax.data.table import Table, read_table
from freqjax.data.text import read_lines
from freqjax.errors import InputError

Colour = tuple[int, ...]

_LISTS = ("classes.txt", "class_names.txt")
_TABLES = ("colours.csv", "colors.csv", "class_dict.csv", "labelmap.txt")
_NO_OBJECT = {
    *("void", "ignore", "ignored", "unlabelled", "unlabeled", "unannotated", "unclassified"),
    *("unknown", "undefined", "none", "nodata", "background", "bg"),
}
_COLOUR_COLUMNS = (
    ("name", "classname", "class", "label"),
    *((band[0], band) for band in ("red", "green", "blue")),
)
_GAP = r'["\s,;:]+'
_COLOUR = rf"(?:#([0-9a-fA-F]{{6}})|(\d+){_GAP}(\d+){_GAP}(\d+))"
_ROW = re.compile(rf'"?(.+?){_GAP}{_COLOUR}["\s,;:]*')
_LABELMAP_ROW = re.compile(rf"([^:]+):{_COLOUR}:[^:]*:[^:]*")  # name:r,g,b:parts:actions


def read_classes(root: Path) -> dict[str, Any]:
    """The fields of `Contents` that a folder's colour table or class list gives, if it has one."""
    for path in (root / name for name in (*_TABLES, *_LISTS)):
        if path.is_file():
            return _read_colours(path) if path.name in _TABLES else {"class_names": _lines(path)}
    return {}


def means_no_object(name: str) -> bool:
    """Whether a class's name says that its pixels are unlabelled, or background."""
    return re.sub(r"[\W_\d]", "", name.lower()) in _NO_OBJECT


def is_background(name: str) -> bool:
    """Whether a class is called background, in any tool's spelling."""
    return name.strip("_").lower() == "background"


def read_ade_classes(path: Path) -> dict[str, Any]:
    """The first synonym in each row of ADE20K's objectInfo150.txt. The value 0 is void."""
    names = tuple(line.split("\t")[-1].split(",")[0] for line in _lines(path)[1:])
    return {"class_names": names, "values": {n: n - 1 for n in range(len(names) + 1)}}


def read_roboflow_classes(path: Path) -> dict[str, Any]:
    """Roboflow's _classes.csv, whose columns are Pixel Value and Class."""
    table = read_table(path, lambda header: {"pixelvalue", "class"} <= set(header))
    if table is None or not table.rows:
        raise InputError(f"{path} needs the header 'Pixel Value, Class' and a row for each class.")
    names: dict[int, str] = {}
    for name, (value,) in _rows(path, table, "class", "pixelvalue"):
        if names.setdefault(value, name) != name:
            raise InputError(f"{path} gives {names[value]} and {name} one value; change one.")
    listed = sorted(names)
    # A value that the file leaves out must not pass for the class at that position.
    values = dict.fromkeys(range(len(listed)), len(listed)) | {x: n for n, x in enumerate(listed)}
    return {"class_names": tuple(map(names.get, listed)), "values": values}


def _lines(path: Path) -> tuple[str, ...]:
    if not (lines := read_lines(path)):
        raise InputError(f"{path} is empty; list one class a line, or remove the file.")
    return tuple(lines)


def _read_colours(path: Path) -> dict[str, Any]:
    names: dict[Colour, str] = {}
    table = read_table(path, lambda header: all(_colour_columns(header)))
    rows = _rows(path, table, *_colour_columns(table.header)) if table else _colours_by_line(path)
    for name, colour in rows:
        if colour in names:
            raise InputError(f"{path} gives {names[colour]} and {name} one colour; change one.")
        names[colour] = name
    if not names:
        raise InputError(f"{path} lists no colour; add lines of name,r,g,b, or remove the file.")
    return {"class_names": tuple(names.values()), "colours": tuple(names)}


def _colour_columns(header: list[str]) -> list[str]:
    """What a header calls the name, red, green and blue; "" for any that it lacks."""
    return [next((word for word in words if word in header), "") for words in _COLOUR_COLUMNS]


def _colours_by_line(path: Path) -> Iterator[tuple[str, Colour]]:
    """Each line has a name, then r, g and b or #rrggbb. A header and "#" comments are skipped."""
    for number, line in enumerate(_lines(path)):
        row = _LABELMAP_ROW.fullmatch(line[:500]) or _ROW.fullmatch(line[:500])
        is_header = number == 0 and not re.search(r"\d", line)
        if line.startswith("#") or not line.strip(",;") or is_header:
            continue
        colour = row and (
            tuple(bytes.fromhex(row[2])) if row[2] else tuple(map(int, row.groups()[2:]))
        )
        if not row or not colour or max(colour) > 255:
            raise InputError(f"{path} has the line {line!r:.80}; write name,r,g,b with 0 to 255.")
        yield row[1].strip('"'), colour


def _rows(
    path: Path, table: Table, name: str, *numbers: str
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each row's text in the column `name`, and its values from 0 to 255 in the others."""
    for line, cells in table.rows:
        if cells[0].startswith("#"):
            continue
        row = dict(zip(table.header, cells, strict=False))
        with naming(f"{path}, line {line},"):
            values = [table.number(row.get(column, "")) for column in numbers]
            if not row.get(name) or not all(value in range(256) for value in values):
                raise InputError(f"needs a {name}, and {', '.join(numbers)} from 0 to 255.")
        yield row[name], tuple(map(int, values))
