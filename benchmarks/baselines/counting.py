"""Counts what eager PyTorch would launch and move, on its meta device, which computes nothing."""

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.baselines.calls import Baseline
from benchmarks.case import Case

_ALLOCATIONS = ("empty", "new_empty", "_unsafe_view")


class Counter(TorchDispatchMode):
    """Counts the operators that touch a meta tensor. Views and allocations are free.

    Small real tensors, such as boxes, keep their values, so shapes may depend on them.

    Attributes:
        operators: How many ran.
        traffic: The bytes of their operands and results.
    """

    operators = 0
    traffic = 0

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Runs one operator."""
        operands = _tensors((args, kwargs))
        if not any(x.is_meta for x in operands):
            return function(*args, **kwargs or {})
        args, kwargs = pytree.tree_map_only(torch.Tensor, _to_meta, (args, kwargs or {}))
        results = function(*args, **kwargs)
        if not function.is_view and not function.__name__.startswith(_ALLOCATIONS):
            self.operators += 1
            self.traffic += sum(map(_stored_bytes, operands + _tensors(results)))
        return results


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _to_meta(x: torch.Tensor) -> torch.Tensor:
    return x.to("meta")


def _stored_bytes(x: torch.Tensor) -> int:
    """A broadcast is read once."""
    return min(x.nbytes, x.untyped_storage().nbytes())


def count_step(case: Case) -> tuple[int, int]:
    """The operators and bytes of one training step in the usual formulation."""
    step = Baseline(case, "step", "usual", "float32", [], [], on_meta=True)
    with Counter():
        step()  # Makes the optimiser's state.
    with Counter() as counter:
        step()
    return counter.operators, counter.traffic
