"""Runs: starting, resuming, opening, exporting and importing them."""

from freqjax.runs.opening import Run, load, open_run
from freqjax.runs.training import prepare_task, train

__all__ = ["Run", "load", "open_run", "prepare_task", "train"]
