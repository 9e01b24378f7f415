"""The progress bar, and the averages that go to the logs."""

import collections
import math
import statistics
import sys
import time
from typing import Any

import jax
import tqdm

from freqjax import hosts
from freqjax.engine.checkpoints import not_finite
from freqjax.engine.plan import Plan

_IN_FLIGHT = 2  # Passes that the device may still be working on while the host queues the next.
_RECENT = 50  # Passes behind the speed and the time left on the bar.


class Progress:
    """Collects each pass's scalars a little late, so that the device never waits for the host.

    Attributes:
        signal: The number of a signal that some host has reported, or 0.
    """

    def __init__(self, plan: Plan, start: int) -> None:
        """Shows a bar that runs from step `start`."""
        self._plan, self.signal = plan, 0
        self._pending: collections.deque[tuple[int, dict[str, Any]]] = collections.deque()
        self._window: list[dict[str, float]] = []
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT)
        self._last_tick = 0.0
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
        if not self._last_tick:  # The time so far went into compiling.
            self.skip_time()
        self._pending.append((step, scalars | {"input_wait": waited * self._plan.accumulate}))
        self.collect(leave=_IN_FLIGHT)

    def collect(self, leave: int = 0) -> None:
        """Waits for all but the last `leave` passes, and raises if one was not finite."""
        while len(self._pending) > leave:
            step, arrays = self._pending.popleft()
            scalars = {name: float(value) for name, value in jax.device_get(arrays).items()}
            self.signal = max(self.signal, int(scalars.pop("signal")))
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

    def skip_time(self) -> None:
        """Keeps the time since the last collected pass out of the speed and the time left."""
        self._last_tick = time.perf_counter()

    def close(self) -> None:
        """Ends the bar."""
        self._bar.close()

    def _show(self, step: int, loss: float) -> None:
        seconds = statistics.fmean(self._recent)
        left = tqdm.tqdm.format_interval(seconds * (self._plan.steps - step))
        speed = self._plan.batch_size / seconds
        self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:.1f} images/s, {left} left", False)
        self._bar.update(step - self._bar.n)
