"""SIGTERM and Ctrl-C as requests to save and stop."""

import contextlib
import dataclasses
import signal
import threading
from collections.abc import Iterator


@dataclasses.dataclass
class Request:
    """The `number` of the signal that this process has got, or 0."""

    number: int = 0


@contextlib.contextmanager
def deferred() -> Iterator[Request]:
    """Notes the signals instead of acting on them. A second Ctrl-C interrupts at once."""
    request = Request()

    def note(number: int, _: object) -> None:
        if number == request.number == signal.SIGINT:
            raise KeyboardInterrupt
        request.number = number

    may_listen = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if may_listen else ()
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
