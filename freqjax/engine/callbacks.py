"""Passes each logged row to the user's functions, whose failures must not end the run."""

import logging
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence

from freqjax.engine.signals import StopRequest
from freqjax.errors import InputError

Callback = Callable[[int, dict[str, float]], object]

_log = logging.getLogger(__name__)


class Callbacks:
    """Calls each of several `callback(step, scalars)` in turn."""

    def __init__(self, callbacks: Sequence[Callback], stop_request: StopRequest) -> None:
        """A callback that raises `KeyboardInterrupt` or `SystemExit` sets `stop_request`."""
        self._callbacks = list(callbacks) if isinstance(callbacks, Iterable) else []
        if not isinstance(callbacks, Iterable) or not all(map(callable, self._callbacks)):
            raise InputError(
                "callbacks must be a list of functions, each called as callback(step, scalars), "
                f"got {callbacks!r}."
            )
        self._stop_request = stop_request
        self._reported: set[tuple[int, type]] = set()

    def __call__(self, step: int, scalars: Mapping[str, float]) -> None:
        """Each callback gets a dict of its own. One that fails is still called for later rows."""
        for index, callback in enumerate(self._callbacks):
            try:
                callback(step, {name: float(value) for name, value in scalars.items()})
            except (KeyboardInterrupt, SystemExit) as error:
                if isinstance(error, KeyboardInterrupt) and self._stop_request.is_urgent:
                    raise
                self._stop_request.number = self._stop_request.number or signal.SIGINT.value
            except Exception as error:
                if (index, type(error)) not in self._reported:
                    self._reported.add((index, type(error)))
                    _log.warning(
                        "callbacks[%d] failed at step %d. Training goes on, and its later errors "
                        "of this type are not shown.",
                        index,
                        step,
                        exc_info=True,
                    )
