"""Agreement among the processes of a run. In a lone process each of these is a plain call.

Every host must make the same calls in the same order.
"""

import collections
import concurrent.futures
import contextlib
import contextvars
import pickle
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from freqjax.errors import InputError, Stopped

Value = TypeVar("Value")

_POLL_SECONDS = 1.0
_stop_signal = contextvars.ContextVar[Callable[[], int]]("stop_signal", default=lambda: 0)


def is_first() -> bool:
    """Whether this is the host that prepares the data and writes the logs."""
    return jax.process_index() == 0


def share(count: int) -> range:
    """This host's part of `count` examples."""
    return range(jax.process_index(), count, jax.process_count())


def share_by_kind(kinds: Sequence[Hashable]) -> list[int]:
    """This host's indices among examples of these kinds. Those of one kind stay together.

    Half of the weight that is divided lies on the examples and half on the kinds, so no host gets
    much over twice the average number of either.
    """
    groups = collections.defaultdict(list)
    for index, kind in enumerate(kinds):
        groups[kind].append(index)
    own, before = [], 0.0
    for group in groups.values():
        weight = (1 / len(kinds) + 1 / (len(groups) * len(group))) / 2
        for index in group:
            if int((before + weight / 2) * jax.process_count()) == jax.process_index():
                own.append(index)
            before += weight
    return sorted(own)


def gather(value: Value) -> list[Value]:
    """Each host's `value`, by process index."""
    if jax.process_count() == 1:
        return [value]
    data = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(data))).max())
    padded = np.pad(data, (0, 2 ** max(longest.bit_length(), 8) - len(data)))  # Few shapes.
    return [pickle.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def together(work: Callable[[], Value]) -> Value:
    """Runs `work` and waits until every host has. If it fails on one, all raise.

    The hosts keep exchanging their states meanwhile, so no timeout limits how long it takes. `work`
    itself must not communicate.
    """
    if jax.process_count() == 1:
        return work()
    outcome: concurrent.futures.Future[Value] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while True:
        done = bool(concurrent.futures.wait([outcome], _POLL_SECONDS).done)
        error = outcome.exception() if done else None
        states = gather((done, error and (str(error) or repr(error))))
        if error is not None:
            raise error
        for index, (_, message) in enumerate(states):
            if message:
                raise InputError(f"On host {index}: {message}")
        if all(done for done, _ in states):
            return outcome.result()


def by_first(work: Callable[[], Value]) -> Value:
    """Runs `work` on the first host alone, as `together` would, and gives every host its result."""
    result: Any = together(lambda: work() if is_first() else None)
    return gather(result)[0]


def first_then_rest(work: Callable[[], Value]) -> Value:
    """Runs `work` on the first host while the others wait, and then on the others."""
    early: Any = together(lambda: work() if is_first() else None)
    return together(lambda: early if is_first() else work())


def check_alike(what: str, value: object) -> None:
    """Refuses to go on if `value` differs between hosts."""
    values = gather(value)
    if others := [index for index, other in enumerate(values) if other != values[0]]:
        raise InputError(f"Hosts 0 and {others[0]} differ in {what}. Give every host the same.")


@contextlib.contextmanager
def stopping_on(stop_signal: Callable[[], int]) -> Iterator[None]:
    """Within it, `check_stop` raises once `stop_signal` gives a signal's number in place of 0."""
    token = _stop_signal.set(stop_signal)
    try:
        yield
    finally:
        _stop_signal.reset(token)


def check_stop() -> None:
    """Raises `Stopped` on this host alone, if long work should end. It waits for no other host."""
    if number := _stop_signal.get()():
        raise Stopped(number)


def stop_together(results: Iterable[Value]) -> Iterator[Value]:
    """Yields this host's `results`. If `check_stop` cuts them short on any host, all raise."""
    number = 0
    try:
        yield from results
    except Stopped as stop:
        number = stop.number
    if number := max(gather(number)):
        raise Stopped(number)
