"""Whether palette masks agree on the number of each colour."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from freqjax.data.labels import pack

_VOID = 255  # Tools colour it as they please.
_TRANSPARENT = -1  # The colour of an entry that only its alpha tells from another.


class Entry(NamedTuple):
    """A value that occurs in a mask.

    Attributes:
        value: The index, or the grey.
        colour: As 0xrrggbb.
        first: The lowest index of that colour in the palette, which may list it twice; -1 for grey.
    """

    value: int
    colour: int
    first: int


def entries_of(values: Iterable[int], palette: np.ndarray | None) -> list[Entry]:
    """For the `values` that occur in a mask."""
    if palette is None:
        return [Entry(value, value * 0x010101, -1) for value in values if value < _VOID]
    colours = pack(palette).tolist()
    used = [n for n in values if n != _VOID]
    visible = {colours[n] for n in used if palette[n, 3]}
    return [
        Entry(n, _TRANSPARENT, n)
        if not palette[n, 3] and colours[n] in visible
        else Entry(n, colours[n], colours.index(colours[n]))
        for n in used
    ]


def disagreement(these: Mapping[Entry, str], those: Mapping[Entry, str]) -> str:
    """The first clash between two sets of entries, each with a mask that has it; or ""."""
    for own, other in _clashes(these, those):
        return (
            f"{these[own]} numbers {_name(own)} as {own.value}, but {those[other]} "
            f"numbers {_name(other)} as {other.value}, so their palettes differ. List the "
            "colours in colours.csv as name,r,g,b to read masks by colour; or if the numbers are "
            "right, save them as grey PNGs"
        )
    return ""


def _name(entry: Entry) -> str:
    return "transparency" if entry.colour == _TRANSPARENT else f"#{entry.colour:06x}"


def _clashes(these: Iterable[Entry], those: Iterable[Entry]) -> Iterator[tuple[Entry, Entry]]:
    by_value: dict[int, list[Entry]] = {}
    by_colour: dict[int, list[Entry]] = {}
    for entry in those:
        by_value.setdefault(entry.value, []).append(entry)
        by_colour.setdefault(entry.colour, []).append(entry)
    for own in these:
        for other in by_colour.get(own.colour, ()):
            if own.value != other.value and own.first != other.first:
                yield own, other
        for other in by_value.get(own.value, ()):
            is_listed = min(own.first, other.first, own.colour, other.colour) >= 0
            if is_listed and own.colour != other.colour:
                yield own, other
