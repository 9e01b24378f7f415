"""Tells a damaged checkpoint from a sound one that cannot be reached at the moment."""

import contextlib
import os
import re
from collections.abc import Iterator

from etils import epath

from freqjax.errors import InputError

# TensorStore raises a ValueError for everything, and starts its message with a status.
_STATUS = re.compile(r"[A-Z_]+(?=: )")
_DAMAGE = ("DATA_LOSS", "FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND", "OUT_OF_RANGE")
# What a ValueError quotes if the system, the connection or the server failed. ENOENT, 404 and 416
# mean a missing or short file. The last two are gcsfs's words.
_NO_ACCESS = re.compile(
    r"os_error_code='(?!2')|curl_code=|http_response_code='(?!20|404|416)"
    r"|^Bad Request|requester pays"
)


class ReadError(InputError):
    """A checkpoint that could not be read. It may well be sound."""


class DamagedError(ReadError):
    """A checkpoint that lacks a file, or that differs from what was written."""


@contextlib.contextmanager
def reading(folder: epath.Path) -> Iterator[None]:
    """Turns any failure into a `ReadError`, which is a `DamagedError` only on proof of damage."""
    try:
        yield
    except Exception as error:
        cause = _unwrapped(error)
        if _shows_damage(cause):
            raise DamagedError(f"Cannot read the checkpoint {folder}: {reason(cause)}") from error
        raise ReadError(
            f"Cannot read {folder}: {reason(cause)}\nThat is no sign of damage, so the checkpoints "
            "are left as they are. Check the connection, the permissions and the free memory, and "
            "run the same command again."
        ) from error


def reason(error: BaseException) -> str:
    """The system's own words if TensorStore quotes them; else the start of the message."""
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(code[1]))
    if isinstance(error, FileNotFoundError) and not error.errno:  # gcsfs gives only a name.
        return f"a file is missing ({error})"
    return (str(error) or repr(error)).partition("\n")[0].partition(" [")[0][:800]


def _unwrapped(error: BaseException) -> BaseException:
    """Orbax puts a plain `Exception` around whatever goes wrong in reading an array."""
    while type(error) is Exception and error.__cause__:
        error = error.__cause__
    return error


def _shows_damage(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return isinstance(error, FileNotFoundError)
    # Garbled metadata gives these. Network clients and XLA have errors of other classes.
    if not isinstance(error, ValueError | LookupError | TypeError | AttributeError):
        return False
    status = _STATUS.match(str(error))
    return (not status or status[0] in _DAMAGE) and not _NO_ACCESS.search(str(error))
