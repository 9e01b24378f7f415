"""Chooses a run's intensity range, and checks that its splits fit it."""

import logging
from collections.abc import Sequence
from typing import Any

from freqjax.data import intensity
from freqjax.errors import refuse
from freqjax.tasks.base import BaseTask

_log = logging.getLogger(__name__)


def settle_range(task: BaseTask) -> None:
    """Measures an unset `data.intensity_range` on the training split, and checks both splits."""
    options = task.config.data
    is_measured = not options.intensity_range
    data = task.data(options.train_split)
    if is_measured:
        options.intensity_range = intensity.measure_range(facts.levels for facts in data.facts)
    misfits, count = _misfits(data, options.intensity_range)
    if count:
        _log.info("16-bit images are scaled from %d to %d", *options.intensity_range)
    if options.check_intensity:
        are_many = len(misfits) > max(count / 4, 1)
        _report(options.train_split, misfits, count, is_fatal=are_many and is_measured)
        if are_many:  # The range was given for such images, so they are what the model expects.
            options.check_intensity = False
    if options.val_split not in ("", options.train_split):
        check_split(task, options.val_split)


def check_split(task: BaseTask, split: str) -> None:
    """Refuses a split if the run's range would spoil over a tenth of its 16-bit images."""
    options = task.config.data
    if options.check_intensity:
        misfits, count = _misfits(task.data(split), options.intensity_range)
        # A small hold-out may have drawn the training data's one outlier.
        is_held_out = split == options.val_split and task.facts.get("held_out")
        allowed = max(count / 4, 1) if is_held_out else count / 10
        _report(split, misfits, count, is_fatal=len(misfits) > allowed)


def _misfits(data: Any, intensity_range: Sequence[int]) -> tuple[dict[str, Sequence[int]], int]:
    """The levels of each spoilt image by its problem, and the number of 16-bit images."""
    levels = [facts.levels for facts in data.facts]
    problems = [intensity.misfit(own, intensity_range) for own in levels]
    rows = zip(data.image_files, problems, levels, strict=True) if any(problems) else ()
    misfits = {f"{file} {problem}": own for file, problem, own in rows if problem}
    return misfits, sum(map(bool, levels))


def _report(split: str, misfits: dict[str, Sequence[int]], count: int, *, is_fatal: bool) -> None:
    title = f"{len(misfits)} of the {count} 16-bit images of {split} do not fit the model's range"
    if is_fatal:
        advice = intensity.advice(misfits.values())
        refuse(f"{title}. Rescale or remove them, or {advice}:", list(misfits), most=5)
    elif misfits:
        _log.warning("%s:\n  %s", title, "\n  ".join(list(misfits)[:5]))
