"""The input pipelines, from encoded files to batches, in CPU milliseconds for each example."""

import contextlib
import itertools
import logging
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import folders
from benchmarks.baselines.loaders import LOADERS
from benchmarks.report import Row
from freqjax.config import make_config
from freqjax.pixels import MEAN, STD
from freqjax.runs import prepare_task
from freqjax.tasks.base import Stream

_BATCH, _ROUNDS, _SECONDS = 4, 5, 0.4
_EXAMPLES = 128  # Grain's shuffle is slow on a handful.
# The files' (height, width), and the keys of `augment`.
_SETTINGS: dict[str, dict[str, tuple[tuple[int, int], dict[str, Any]]]] = {
    "semantic": {
        "large": ((1024, 2048), {"crop_size": (512, 1024)}),
        "small": ((375, 500), {"crop_size": (321, 321)}),
    },
    "instance": {
        "large": ((480, 640), {}),
        "small": ((375, 500), {"short_sides": (236, 250), "long_side": 448}),
    },
    "correspondence": {
        "large": ((768, 1024), {"size": (400, 400)}),
        "small": ((225, 300), {"size": (256, 256)}),
    },
}


def rows(sizes: Sequence[str]) -> Iterator[Row]:
    """Each task at each size."""
    logging.getLogger("freqjax").setLevel(logging.WARNING)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As in a DataLoader's worker.
    for task, size in itertools.product(_SETTINGS, sizes):
        shape, augment = _SETTINGS[task]["small" if size == "small" else "large"]
        with tempfile.TemporaryDirectory() as scratch:
            check(task, folders.write(Path(scratch, "few"), task, 2 * _BATCH, *shape), augment)
            root = folders.write(Path(scratch, "many"), task, _EXAMPLES, *shape)
            row = {"case": f"{task}_pipeline", "shape": shape, "pass": "example"}
            with _streams(task, root, augment) as streams:
                yield row | {f"{name}_ms": _cpu_ms(own.__next__) for name, own in streams.items()}
    torch.set_num_threads(threads)


@contextlib.contextmanager
def _streams(task: str, root: Path, augment: dict[str, Any]) -> Iterator[dict[str, Iterator[Any]]]:
    data = {"path": str(root), "cache_dir": str(root.with_name("cache")), "val_split": ""}
    config = make_config({"task": task, "data": data, "augment": augment})
    theirs = {name: LOADERS[task](root, config.augment, name, _BATCH) for name in ("usual", "best")}
    with contextlib.closing(prepare_task(config).batches(Stream(), _BATCH)) as ours:
        yield {"ours": ours, **theirs}


def check(task: str, root: Path, augment: dict[str, Any]) -> None:
    """With nothing left to chance, all three must give the same images."""
    with _streams(task, root, augment | _without_chance(task)) as streams:
        _compare(next(streams.pop("ours")), streams)


def _without_chance(task: str) -> dict[str, Any]:
    own: dict[str, dict[str, Any]] = {
        "semantic": {"scale_range": (0.5, 0.5), "crop_size": (512, 1024)},
        "instance": {"short_sides": (300,), "long_side": 1333},
    }
    return {"flip": False, "colour_jitter": False} | own.get(task, {})


def _compare(ours: dict[str, np.ndarray], theirs: dict[str, Iterator[Any]]) -> None:
    """Each of our images must be in an epoch of theirs, up to the method of resizing."""
    for name, stream in theirs.items():
        epoch = torch.cat([next(stream)[0] for _ in range(2)]).movedim(1, -1).numpy()
        epoch = epoch if epoch.dtype == np.uint8 else epoch * STD + MEAN
        for image in ours.get("image", ours.get("source", ())):
            height, width = ours["extent"][0] if "extent" in ours else image.shape[:2]
            errors = abs(epoch[:, :height, :width] - image[:height, :width].astype(np.float32))
            if errors.mean(axis=(1, 2, 3)).min() > 2:
                raise AssertionError(f"The {name} pipeline gives other images than ours.")


def _cpu_ms(take_batch: Callable[[], object]) -> float:
    """Counts all threads, so it is the inverse of the rate for each core."""
    take_batch()
    times = []
    for _ in range(_ROUNDS):
        start, count = time.process_time(), 0
        while count < 4 or time.process_time() - start < _SECONDS:
            take_batch()
            count += 1
        times.append((time.process_time() - start) / (count * _BATCH))
    return 1e3 * statistics.median(times)
