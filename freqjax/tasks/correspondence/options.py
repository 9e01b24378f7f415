"""The options of semantic correspondence. docs/config.md explains each field, as a config key."""

import dataclasses
from collections.abc import Callable
from typing import Any

from freqjax.data import sources
from freqjax.errors import InputError


@dataclasses.dataclass(frozen=True)
class DataOptions(sources.DataOptions):
    """The `data.*` keys."""

    max_keypoints: int = 0


@dataclasses.dataclass(frozen=True)
class Loss:
    """The `loss.*` keys, and a user's `function` that takes their place."""

    orthogonal: float = 0.001
    smoothing: tuple[int, ...] = (5, 3, 0)
    smoothing_milestones: tuple[float, ...] = (0.5, 0.75)
    function: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        """Checks the phases."""
        sizes, milestones = self.smoothing, self.smoothing_milestones
        if len(sizes) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise InputError(
                f"loss.smoothing_milestones {milestones} must rise, and have one entry fewer than "
                f"loss.smoothing {sizes}."
            )


@dataclasses.dataclass(frozen=True)
class Inference:
    """The `eval.*` keys."""

    batch_size: int = 1
    size: tuple[int, ...] = ()
    alphas: tuple[float, ...] = (0.05, 0.1, 0.15)
    matching: str = "head"
    convention: str = "training"
