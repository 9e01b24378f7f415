"""Reads a large JSON file one entry at a time, in memory that does not grow with the file."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

_BLOCK = 2**20  # Characters that are read at once.
_MAX_VALUE = 2**27  # Characters in one entry. Text that is still not valid by then is damaged.
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder()


def open_json(path: Path) -> TextIO:
    """The file as text, in the encoding that `json.loads` would take its bytes to have."""
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)))


def lists_in(file: TextIO) -> Iterator[tuple[str, Iterator[tuple[Any, str]]]]:
    """For each list in the top-level object: its key, and each entry's value and text.

    Raises ValueError for text that is not a JSON object.
    """
    reader = _Reader(file)
    for _ in reader.members("{", "}"):
        key, _text = reader.value()
        reader.expect(":")
        if reader.peek() != "[":
            reader.value()
            continue
        entries = (reader.value() for _ in reader.members("[", "]"))
        yield key, entries
        for _ in entries:  # Those that the caller did not want.
            pass
    reader.expect("")


class _Reader:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._position, self._lines_before = file, "", 0, 0

    def peek(self) -> str:
        """The next character that is not a space; "" at the end of the file."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def expect(self, character: str) -> None:
        if self.peek() != character:
            wanted = repr(character) if character else "the end of the file"
            raise self._error(f"Expecting {wanted}", self._position)
        self._position += 1

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of a list or an object, for the caller to read it."""
        self.expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._position += 1
                yield
        self.expect(closing)

    def value(self) -> tuple[Any, str]:
        """The next value, and its text."""
        self.peek()
        while True:
            start = self._position
            try:
                value, end = _DECODER.raw_decode(self._text, start)
            except json.JSONDecodeError as error:
                if len(self._text) - start > _MAX_VALUE or not self._read_more():
                    raise self._error(error.msg, error.pos) from None
                continue
            # A number that is cut off, as in "1e-", also decodes.
            if len(self._text) - end > 2 or not self._read_more():
                self._position = end
                return value, self._text[start:end]

    def _read_more(self) -> bool:
        """At least doubles the unread text, so that a long value is decoded only a few times."""
        if block := self._file.read(max(_BLOCK, len(self._text) - self._position)):
            self._lines_before += self._text.count("\n", 0, self._position)
            self._text, self._position = self._text[self._position :] + block, 0
        return bool(block)

    def _error(self, message: str, position: int) -> ValueError:
        line = self._lines_before + self._text.count("\n", 0, position) + 1
        return ValueError(f"{message}: line {line}, at {self._text[position : position + 20]!r}")
