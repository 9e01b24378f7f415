"""What a benchmark consists of."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Case:
    """One computation in both frameworks.

    Attributes:
        shapes: Those of the inputs, channels last.
        ours: Takes `params`, then the inputs.
        baseline: Builds the PyTorch function for "usual" or "best".
        flops: Arithmetic of the forward pass.
        params: Our weights, which are differentiated too.
        fixed: Further inputs, which keep their type and get no gradient.
        maps: Inputs and results have channels, which PyTorch takes second.
        backward: The backward pass is timed too.
        rivals: The baselines that exist.
    """

    shapes: list[Shape]
    ours: Callable[..., Any]
    baseline: Callable[[str], Callable[..., Any]]
    flops: float
    params: Any = None
    fixed: tuple[np.ndarray, ...] = ()
    maps: bool = True
    backward: bool = True
    rivals: tuple[str, ...] = ("usual", "best")


# For each name: how to build the case, its large shape and its small one.
Cases = dict[str, tuple[Callable[[Shape], Case], Shape, Shape]]
