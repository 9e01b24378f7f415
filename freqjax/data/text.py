"""Users' text files. They are UTF-8, with or without a byte order mark, and any line ending."""

from pathlib import Path

from freqjax.errors import InputError


def read_text(path: Path) -> str:
    """The file's text. An error names the file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 with no byte order mark decodes, but has zeros.
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8).")
    return text


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, without the space around them."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))
