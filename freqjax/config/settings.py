"""Config keys as data: each has a default and says which values it takes."""

import ast
import dataclasses
import math
import reprlib
from collections.abc import Callable, Sequence
from typing import Any

from freqjax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Setting:
    """One config key.

    Attributes:
        default: Its value unless a config says otherwise.
        accepts: Whether a value is allowed.
        expected: The allowed values, in words.
    """

    default: Any
    accepts: Callable[[Any], bool]
    expected: str

    def check(self, key: str, value: Any) -> Any:
        """Returns `value`, with a list as a tuple, or raises an error that names `key`."""
        value = tuple(value) if isinstance(value, list) else value
        if not self.accepts(value):
            raise InputError(f"{key} must be {self.expected}, got {reprlib.repr(value)}.")
        return value

    def parse(self, text: str) -> Any:
        """Reads a command-line value. Brackets around a list are optional."""
        if isinstance(self.default, str):
            return text
        if isinstance(self.default, tuple) and text != "None":
            parts = tuple(
                part.strip(" '\"") for part in text.strip("()[] ").split(",") if part.strip()
            )
            return parts if self.accepts(parts) else tuple(map(_literal, parts))
        return _literal(text)


Schema = dict[str, Setting]


def _literal(text: str) -> Any:
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _bounds(least: float, most: float) -> str:
    return f"of at least {least}" if most == math.inf else f"from {least} to {most}"


def whole(default: int, least: int = 1, most: float = math.inf) -> Setting:
    """An integer within bounds."""
    return Setting(
        default,
        lambda value: type(value) is int and least <= value <= most,
        f"a whole number {_bounds(least, most)}",
    )


def number(default: float, least: float = 0, most: float = math.inf) -> Setting:
    """A finite number within bounds."""

    def accepts(value: Any) -> bool:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and least <= value <= most

    return Setting(default, accepts, f"a number {_bounds(least, most)}")


def flag(default: bool) -> Setting:
    """True or False."""
    return Setting(default, lambda value: isinstance(value, bool), "True or False")


def text(default: str = "") -> Setting:
    """Any string."""
    return Setting(default, lambda value: isinstance(value, str), "a string")


def custom(accepts: Callable[[Any], bool], expected: str) -> Setting:
    """None, or a Python object of the user's. A stored config has True in its place."""
    return Setting(
        None,
        lambda value: value is None or value is True or accepts(value),
        f"{expected}, set in a config file",
    )


def or_none(setting: Setting) -> Setting:
    """A key that also takes None, which leaves its value to be chosen."""
    return Setting(
        setting.default, lambda x: x is None or setting.accepts(x), f"{setting.expected}, or None"
    )


def choice(default: Any, *others: Any) -> Setting:
    """One of a few values, of which the first is the default."""
    choices = (default, *others)
    return Setting(
        default,
        lambda value: type(value) is type(default) and value in choices,
        "one of " + ", ".join(map(repr, choices)),
    )


def several(default: Sequence[Any], item: Setting) -> Setting:
    """A tuple of any length."""
    return Setting(
        tuple(default),
        lambda value: isinstance(value, tuple) and all(map(item.accepts, value)),
        f"a list, each entry {item.expected}",
    )


def pair(default: Sequence[Any], item: Setting, *, optional: bool = False) -> Setting:
    """A tuple of two or, if `optional`, an empty one."""
    lengths = (0, 2) if optional else (2,)
    return Setting(
        tuple(default),
        lambda value: several((), item).accepts(value) and len(value) in lengths,
        f"{'() or ' if optional else ''}a pair, each entry {item.expected}",
    )
