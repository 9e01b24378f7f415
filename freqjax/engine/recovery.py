"""Reading a run's checkpoints when they may be damaged, or change while they are read."""

import logging
from collections.abc import Callable
from typing import TypeVar

from freqjax import hosts
from freqjax.engine.checkpoints import Checkpoints, Info
from freqjax.engine.mismatch import MismatchError
from freqjax.engine.read_errors import DamagedError, ReadError
from freqjax.engine.step import State, Trainer

Result = TypeVar("Result")

_log = logging.getLogger(__name__)


def newest_info(checkpoints: Checkpoints) -> Info | None:
    """The newest record that is not damaged, if there is one."""
    for kind in ("latest", "best"):
        for step in reversed(checkpoints.steps(kind)):
            try:
                return checkpoints.read_info(kind, step)
            except DamagedError:
                continue
    return None


def starting_point(trainer: Trainer, checkpoints: Checkpoints) -> tuple[int, State | None]:
    """The newest step and state that are not damaged, or else step 0 and no state.

    Newer, damaged checkpoints are set aside, but only once an older one has been read.
    """
    _check_average(checkpoints, trainer.shapes.average is not None)
    failures: dict[int, DamagedError] = {}
    for step in reversed(hosts.by_first(checkpoints.steps)):
        try:
            state = State.from_items(checkpoints.read("latest", step, **trainer.shapes.to_items()))
        except DamagedError as error:
            failures[step] = error
            continue
        for damaged, failure in failures.items():
            _log.warning("%s\nIt is now in %s.", failure, checkpoints.set_aside("latest", damaged))
        _log.info("Resuming from step %d", step)
        return step, state
    if failures:
        advice = (
            "No checkpoint there can be resumed. Restore one from a copy, or use a new --workdir."
        )
        raise DamagedError("\n".join([*map(str, failures.values()), advice]))
    return 0, None


def _check_average(checkpoints: Checkpoints, keeps_average: bool) -> None:
    info = hosts.by_first(lambda: newest_info(checkpoints))
    if info and info.is_average != keeps_average:
        how, fix = ("with", "as it was") if info.is_average else ("without", "to 0")
        raise MismatchError(
            f"{checkpoints.workdir} was trained {how} a moving average of the weights. Set "
            f"ema_decay {fix} to resume it, or train in a new work directory."
        )


def best_so_far(checkpoints: Checkpoints) -> Info | None:
    """The record of the best checkpoint. One whose record is damaged is set aside."""

    def look() -> list[tuple[int, Info | str]]:
        found: list[tuple[int, Info | str]] = []
        for step in checkpoints.steps("best"):
            try:
                found.append((step, checkpoints.read_info("best", step)))
            except DamagedError as error:
                found.append((step, str(error)))
        return found

    best = None
    for step, info in hosts.by_first(look):
        if isinstance(info, str):
            _log.warning("%s\nIt is now in %s.", info, checkpoints.set_aside("best", step))
        else:
            best = info
    return best


def read_live(
    checkpoints: Checkpoints, step: int | str | None, read: Callable[[str, int], Result]
) -> Result:
    """Calls `read(*checkpoints.find(step))`, and again if training has replaced that checkpoint."""
    found = hosts.by_first(lambda: checkpoints.find(step))
    while True:
        try:
            return read(*found)
        except ReadError as error:  # On NFS, a removed file is "stale" rather than missing.
            tried, found = found, hosts.by_first(lambda: checkpoints.find(step))
            if found == tried and not isinstance(error, DamagedError):
                raise
            if found == tried:
                others = sorted({*checkpoints.steps(), *checkpoints.steps("best")} - {found[1]})
                advice = f"\nTry --step={others[-1]}." if others else ""
                raise DamagedError(f"{error}{advice}") from error
