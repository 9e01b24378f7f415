"""The progress bar, and the averages that go to the logs."""

import collections
import contextlib
import logging
import math
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import jax
import tqdm

from freqjax import hosts
from freqjax.engine.checkpoints import not_finite
from freqjax.engine.plan import Plan

_IN_FLIGHT = 2  # Passes that the device may still be working on while the host queues the next.
_RECENT = 50  # The speed and the time left on the bar are means over so many passes.

_log = logging.getLogger(__name__)


class Progress:
    """Collects each pass's scalars a little late, so that the device never waits for the host.

    Attributes:
        stop_signal: The number of a signal that some host has reported, or 0.
    """

    def __init__(self, plan: Plan, start: int) -> None:
        """Shows a bar that runs from step `start`."""
        self._plan, self.stop_signal = plan, 0
        self._pending: collections.deque[tuple[int, dict[str, Any]]] = collections.deque()
        self._window: list[dict[str, float]] = []
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self._last_tick, self._has_validated = time.perf_counter(), False
        self._bar = tqdm.tqdm(
            initial=start,
            total=plan.steps,
            bar_format="{percentage:3.0f}%|{bar}| step {n}/{total}{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 10,
            miniters=1,
            disable=not hosts.is_first(),
        )

    def add(self, step: int, scalars: dict[str, jax.Array], waited: float) -> None:
        """Takes the scalars of one pass of `step`, and the seconds that it `waited` for input."""
        self._pending.append((step, scalars | {"input_wait": waited * self._plan.accumulate}))
        self.collect(leave=_IN_FLIGHT)

    def collect(self, leave: int = 0) -> None:
        """Waits for all but the last `leave` passes, and raises if one was not finite."""
        while len(self._pending) > leave:
            step, arrays = self._pending.popleft()
            scalars = {name: float(value) for name, value in jax.device_get(arrays).items()}
            self.stop_signal = max(self.stop_signal, int(scalars.pop("stop_signal")))
            if broken := [name for name, value in scalars.items() if not math.isfinite(value)]:
                raise not_finite(step, broken)
            before, self._last_tick = self._last_tick, time.perf_counter()
            step_seconds = (self._last_tick - before) * self._plan.accumulate
            self._window.append(scalars | {"step_seconds": step_seconds})
            self._recent.append(step_seconds)
            self._show(step, scalars["loss"])

    def summary(self) -> dict[str, float]:
        """The means and the speed since the last summary."""
        self.collect()
        window, self._window = self._window, []
        means = {name: statistics.fmean(row[name] for row in window) for name in window[0]}
        means["images_per_second"] = self._plan.batch_size / means.pop("step_seconds")
        return means

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Says that the step is being compiled, and keeps that time out of the speed."""
        self.collect()
        if not sys.stderr.isatty():
            _log.info("Compiling the training step, which may take minutes")
        with self._saying("compiling"):
            yield

    @contextlib.contextmanager
    def validating(self) -> Iterator[None]:
        """Says that a validation is under way, and keeps that time out of the speed."""
        is_first, self._has_validated = not self._has_validated, True
        if is_first and not sys.stderr.isatty():
            _log.info("Compiling and validating")
        with self._saying("compiling and validating" if is_first else "validating"):
            yield

    def restart_clock(self) -> None:
        """Keeps the time since the last collected pass out of the speed and the time left."""
        self._last_tick = time.perf_counter()

    def close(self) -> None:
        """Ends the bar."""
        self._bar.close()

    @contextlib.contextmanager
    def _saying(self, activity: str) -> Iterator[None]:
        before = getattr(self._bar, "postfix", None) or ""  # A disabled bar has none.
        self._bar.set_postfix_str(activity)
        try:
            yield
        finally:
            self._bar.set_postfix_str(before, refresh=sys.stderr.isatty())
            self.restart_clock()

    def _show(self, step: int, loss: float) -> None:
        seconds = statistics.fmean(self._recent)
        left = tqdm.tqdm.format_interval(seconds * (self._plan.steps - step))
        speed = self._plan.batch_size / seconds
        self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:.1f} images/s, {left} left", False)
        self._bar.update(step - self._bar.n)
