"""The error for mistakes that a user can mend."""

import difflib
from collections.abc import Collection, Iterable, Sequence


class InputError(ValueError):
    """A bad option, shape or file. Commands print its message without a traceback."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raises unless `value` is one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} is {value!r}; choose one of {listed}.")


def check_local(name: str, path: object) -> None:
    """Raises for a URL, which would otherwise become a local folder with an odd name."""
    if "://" in str(path):
        raise InputError(f"{name} must be a local or mounted folder, got {path}.")


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Returns " Did you mean X?" for the closest known word, or "" if none is close."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {close[0]}?" if close else ""


def refuse(title: str, problems: Sequence[str], *, most: int = 10) -> None:
    """Raises one error that lists `problems`, if there are any."""
    if problems:
        rest = [f"and {len(problems) - most} more"] if len(problems) > most else []
        raise InputError("\n  ".join([title, *problems[:most], *rest]))
