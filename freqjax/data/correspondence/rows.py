"""Divides the keypoint rows of two images into pairs, filling in cells that only some rows have."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence

from freqjax.errors import InputError

# The columns that describe a pair as a whole, and their names in messages.
_COLUMNS = {"class": "class", "flip": "flip", "sourcebox": "source_box", "split": "split"}

Reading = Callable[[str, str], Hashable]  # What the text of a column's cell means; None if blank.


@dataclasses.dataclass
class Row:
    """A row's `line` in the file, `index` among the rows, `cells` and keypoint as text."""

    line: int
    index: int
    cells: dict[str, str]
    point: tuple[str, ...]


def into_pairs(rows: Sequence[Row], read: Reading) -> list[list[Row]]:
    """The rows of each pair, whose cells then agree.

    Two images make several pairs if they show several objects, or are also listed mirrored.
    """
    pairs = [list(rows)]
    for column in _COLUMNS:
        pairs = [part for pair in pairs for part in _divide(pair, column, read)]
    return pairs


def _divide(rows: list[Row], column: str, read: Reading) -> list[list[Row]]:
    values = [read(column, row.cells[column]) for row in rows]
    blank = [row for row, value in zip(rows, values, strict=True) if value is None]
    stated = [row for row, value in zip(rows, values, strict=True) if value is not None]
    kinds = set(values) - {None}
    if column == "flip" and kinds == {True} and _points(blank) == _points(stated):
        return [blank, stated]  # The pair, and its mirrored copy.
    if len(kinds) < 2:
        for row in blank if stated else ():
            row.cells[column] = stated[0].cells[column]
        return [rows]
    parts: dict[Hashable, list[Row]] = {}
    for above, row in zip([None, *rows], rows, strict=False):
        if read(column, row.cells[column]) is None:
            if above is None or above.index != row.index - 1:
                raise InputError(
                    f"line {row.line} has no {_COLUMNS[column]}, and the other rows of its two "
                    "images differ in theirs; fill it in"
                )
            row.cells[column] = above.cells[column]
        parts.setdefault(read(column, row.cells[column]), []).append(row)
    odd, *_, usual = sorted(parts.values(), key=lambda part: (len(part), -part[0].line))
    # One row that differs from the rest is a slip, and not another object.
    is_slip = len(odd) == 1 and (len(usual) > 1 or column == "sourcebox")
    if is_slip or column == "split":
        raise InputError(
            f"line {odd[0].line} has the {_COLUMNS[column]} {odd[0].cells[column]!r}, but line "
            f"{usual[0].line} has {usual[0].cells[column]!r} for the same two images; make them "
            "agree"
        )
    return list(parts.values())


def _points(rows: Sequence[Row]) -> set[tuple[str, ...]]:
    return {row.point for row in rows}
