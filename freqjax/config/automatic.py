"""The keys that a config may leave at None, for a run to choose by its hardware and its data."""

import math
import statistics
from collections.abc import Mapping
from typing import Any

# Each key's value on a CPU and on an accelerator. The steps are for `_USUAL_EXAMPLES`.
# None of them changes the shape of a weight, so `train.init_from` works across hardware.
CHOICES: dict[str, dict[str, tuple[Any, Any]]] = {
    "semantic": {
        "augment.crop_size": ((256, 256), (512, 512)),
        "augment.base_size": ((768, 384), (1280, 640)),
        "train.batch_size": (8, 16),
        "train.steps": (960, 2000),
    },
    "instance": {
        "augment.short_sides": (tuple(range(192, 321, 16)), tuple(range(480, 801, 32))),
        "augment.long_side": (448, 1120),
        "augment.crop_size": ((256, 320), (640, 800)),
        "eval.short_side": (256, 640),
        "model.rpn.samples": (128, 256),
        "model.rpn.candidates": (200, 2000),
        "model.rpn.proposals": (200, 1000),
        "model.box.rois": (96, 512),
        "model.box.foreground_rois": (24, 128),
        "train.batch_size": (2, 8),
        "train.steps": (2400, 4000),
    },
    "correspondence": {
        "augment.size": ((224, 224), (336, 336)),
        "train.batch_size": (1, 8),
        "train.steps": (1800, 2000),
    },
}
_USUAL_EXAMPLES = 300
_LEAST_SHARE = 1 / 4  # Of the usual steps. Even a few examples need the head to learn from scratch.


def choose(
    values: Mapping[str, Any], platform: str, devices: int = 1, num_examples: int | None = None
) -> dict[str, Any]:
    """A value for each key of `CHOICES` that is None in a config's flat `values`.

    The batch is rounded up to divide among the `devices`. The number of examples that a run
    trains on grows with the square root of the `num_examples` that its data has.
    """
    usual = {key: pair[platform != "cpu"] for key, pair in CHOICES[values["task"]].items()}
    unit = devices * values["train.accumulate"]
    batch_size = values["train.batch_size"] or math.ceil(usual["train.batch_size"] / unit) * unit
    growth = max(math.sqrt((num_examples or _USUAL_EXAMPLES) / _USUAL_EXAMPLES), _LEAST_SHARE)
    steps = usual["train.steps"] * growth * min(usual["train.batch_size"] / batch_size, 1)
    least = usual["train.steps"] * _LEAST_SHARE
    chosen = usual | {"train.batch_size": batch_size, "train.steps": round(max(steps, least))}
    if short_sides := values.get("augment.short_sides"):
        chosen |= _in_proportion(round(statistics.median(short_sides)))
    return {key: value for key, value in chosen.items() if values[key] is None}


def _in_proportion(short_side: int) -> dict[str, Any]:
    """A detector's other sizes, so that it is scored at the scale that it was trained at."""
    return {
        "augment.long_side": short_side * 7 // 4,
        "augment.crop_size": (short_side, short_side * 5 // 4),
        "eval.short_side": short_side,
    }
