"""Agreement among the processes of a run. In a lone process each of these is a plain call.

Every host must make the same calls in the same order.
"""

import concurrent.futures
import pickle
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from freqjax.errors import InputError

Value = TypeVar("Value")

_POLL_SECONDS = 1.0


def is_first() -> bool:
    """Whether this is the host that prepares the data and writes the logs."""
    return jax.process_index() == 0


def share(count: int) -> range:
    """This host's part of `count` examples."""
    return range(jax.process_index(), count, jax.process_count())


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
