"""The error for mistakes that a user can mend, and the end of a run that was asked to stop."""

import difflib
import signal
from collections.abc import Collection, Iterable, Sequence


class InputError(ValueError):
    """A bad option, shape or file. Commands print its message without a traceback."""


class UnreadableError(InputError):
    """A file of many examples cannot be read. Unlike one bad example, it is never skipped."""


class Stopped(KeyboardInterrupt):
    """Training has saved and ended early, because some host got the signal `number`."""

    def __init__(self, number: int) -> None:
        """The message is the signal's name."""
        super().__init__(signal.Signals(number).name)
        self.number = number


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raises unless `value` is one of `choices`."""
    if value not in list(choices):
        listed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{name} is {value!r}; choose one of {listed}.")


def suggestion(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """Returns " Did you mean X?" for the closest known word, or "" if none is close."""
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {close[0]}?" if close else ""


def refuse(title: str, problems: Sequence[str], *, most: int = 30) -> None:
    """Raises one error that lists `problems`, if there are any."""
    if problems:
        rest = [f"and {len(problems) - most} more"] if len(problems) > most else []
        raise InputError("\n  ".join([title, *problems[:most], *rest]))
