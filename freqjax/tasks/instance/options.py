"""The options of instance segmentation. docs/config.md explains each field, as a config key."""

import dataclasses
from collections.abc import Callable
from typing import Any

from freqjax.data import sources


@dataclasses.dataclass(frozen=True)
class DataOptions(sources.SegmentationOptions):
    """The `data.*` keys."""

    max_instances: int = 0
    mask_size: int = 128
    keep_empty: bool = True
    crowds: str = "auto"


@dataclasses.dataclass(frozen=True)
class Loss:
    """The `loss.*` keys, and a user's `function` that takes their place."""

    dct: float = 0.007
    dct_distance: str = "l1"
    function: Callable[..., Any] | None = None


@dataclasses.dataclass(frozen=True)
class Inference:
    """The `eval.*` keys. They take the place of the model's own thresholds."""

    batch_size: int = 1
    short_side: int = 0
    long_side: int = 0
    score_threshold: float = 0.05
    nms_threshold: float = 0.5
    max_detections: int = 0
