"""CSV files as spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from freqjax.data.text import read_text
from freqjax.errors import InputError

_DELIMITERS = ",;\t"
_TITLE_LINES = 20
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


def is_blank(text: str) -> bool:
    """Whether a cell is empty, or marks a missing value."""
    return text.strip().lower() in _MISSING


class Table(NamedTuple):
    """A `header` of lower-case letters and digits, and each later row with its line number."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    delimiter: str

    def number(self, text: str) -> float:
        """A cell's value; NaN if it is blank. A decimal comma is read unless it is ambiguous."""
        if is_blank(text):
            return math.nan
        if self.delimiter != ";" and re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", text):
            raise InputError(
                f"has {text!r}, where the comma may mark thousands; use a point or none"
            )
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise InputError(f"has {text!r:.40} where a number belongs; mend it") from None


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Finds the header among the first lines, by whichever delimiter gives one. Blank rows go."""
    text = read_text(path)
    try:
        for delimiter in _DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for cells in itertools.islice(reader, _TITLE_LINES):
                header = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
                if is_header(header):
                    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                    return Table(
                        header,
                        [(n, row) for n, row in rows if any(row) and row != cells],
                        delimiter,
                    )
    except csv.Error as error:
        raise InputError(f"{path} is not a valid CSV file ({error}); save it again.") from error
    return None
