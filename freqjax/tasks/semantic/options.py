"""The options of semantic segmentation. docs/config.md explains each field, as a config key."""

import dataclasses
from collections.abc import Callable
from typing import Any

from freqjax.data import sources


@dataclasses.dataclass(frozen=True)
class DataOptions(sources.SegmentationOptions):
    """The `data.*` keys."""

    image_key: str = "image"
    mask_key: str = "mask"
    ignore_label: int = 255
    ignore_class: str = ""
    reduce_zero_label: bool = False


@dataclasses.dataclass(frozen=True)
class Loss:
    """The `loss.*` keys, and a user's `function` that takes the place of all but `aux`."""

    cross_entropy: float = 1.0
    dice: float = 0.0
    focal_gamma: float = 0.0
    aux: float = 0.4
    class_weights: tuple[float, ...] = ()
    class_balance: float = 0.0
    function: Callable[..., Any] | None = None


@dataclasses.dataclass(frozen=True)
class Inference:
    """The `eval.*` keys."""

    batch_size: int = 1
    mode: str = "auto"
    base_size: tuple[int, ...] = ()
    window: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    multiple: int = 0
    scales: tuple[float, ...] = (1.0,)
    flip: bool = False
