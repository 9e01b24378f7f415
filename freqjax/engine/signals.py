"""SIGTERM and Ctrl-C as requests to save and stop."""

import contextlib
import dataclasses
import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterator

import jax
import orbax.checkpoint as ocp

_ASK_SECONDS = 1.0
_watches = itertools.count()


@dataclasses.dataclass
class StopRequest:
    """Whether this process has been asked to stop.

    Attributes:
        number: The signal that it has got, or 0.
        is_urgent: Ctrl-C has been pressed twice, so it ends without saving.
    """

    number: int = 0
    is_urgent: bool = False


@contextlib.contextmanager
def deferred(request: StopRequest) -> Iterator[None]:
    """Notes signals in `request` instead of acting on them. A second Ctrl-C interrupts at once."""

    def note(number: int, _: object) -> None:
        if number == request.number == signal.SIGINT:
            request.is_urgent = True
            raise KeyboardInterrupt
        request.number = number

    may_listen = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if may_listen else ()
    earlier = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


def watch(request: StopRequest) -> Callable[[], int]:
    """A function that gives the number of a signal that any host has got, or 0.

    It is for work that hosts do at their own pace, where a collective would make each wait whenever
    another compiles. So they share the signal through the key-value store of JAX's coordinator.
    Every host must call `watch` equally often.
    """
    if jax.process_count() == 1:
        return lambda: request.number
    client, folder = ocp.multihost.get_jax_distributed_client(), f"freqjax/stop/{next(_watches)}/"
    asked_at = -_ASK_SECONDS

    def ask() -> int:
        nonlocal asked_at
        if number := request.number:
            client.key_value_set(f"{folder}signal", str(number), allow_overwrite=True)
            return number
        if time.monotonic() - asked_at < _ASK_SECONDS:
            return 0
        asked_at = time.monotonic()
        return max((int(value) for _, value in client.key_value_dir_get(folder)), default=0)

    return ask
