"""Runs a case's PyTorch side on the inputs and weights that ours got."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import torch
from flax import traverse_util

from benchmarks.baselines import DEVICE, tuned, usual
from benchmarks.case import Case

RATE, MOMENTUM = 1e-8, 0.9  # A rate that leaves each step's work the same.
torch.backends.cudnn.benchmark = True


def contenders(baselines: Sequence[str]) -> list[str]:
    """The implementations behind "usual" and "best"."""
    return ["usual"] * ("usual" in baselines) + ["compiled", "eager"] * ("best" in baselines)


def torch_layout(path: tuple[str, ...], array: Any) -> np.ndarray:
    """Kernels become [out, in, *window]; 4-D ones keep their first axis in front, as NC-Net's."""
    array = np.asarray(array, np.float32)
    if path[-1] != "kernel":
        return array
    array = np.moveaxis(array, (-1, -2), (0, 1))
    return np.moveaxis(array, 2, 0) if array.ndim == 6 else array


class Baseline:
    """Calling it runs one pass or step, and waits for the device."""

    def __init__(
        self,
        case: Case,
        kind: str,
        name: str,
        dtype: str,
        inputs: list[jax.Array],
        cotangents: list[jax.Array],
        *,
        on_meta: bool = False,
    ) -> None:
        """`name` is one of `contenders`. All but "usual" run channels last and in `dtype`.

        With `on_meta`, the weights and the case's own inputs have shapes but no values.
        """
        device = "meta" if on_meta else DEVICE
        self._maps, self._is_tuned, self._kind = case.maps, name != "usual", kind
        self._autocast = self._is_tuned and dtype == "bfloat16"
        self._inputs = [self._map(x).requires_grad_(kind == "fwd+bwd") for x in inputs]
        self._seeds = [self._map(x) for x in cotangents]
        self._fixed = [torch.tensor(np.array(x), device=device) for x in case.fixed]
        self._fixed += [torch.tensor(np.array(x), device=DEVICE) for x in case.hints()]
        weights, self._trained = {}, []
        for (collection, *rest), array in sorted(
            traverse_util.flatten_dict(case.variables).items()
        ):
            tensor = torch.tensor(
                np.ascontiguousarray(torch_layout(tuple(rest), array)), device=device
            )
            if self._is_tuned and tensor.ndim == 4:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            if collection == "params" and kind != "fwd" and not case.is_frozen(tuple(rest)):
                self._trained.append(tensor.requires_grad_())
            weights[tuple(rest)] = tensor
        self._weights = traverse_util.unflatten_dict(weights)
        self._function = functools.partial(case.theirs, tuned if self._is_tuned else usual)
        if name == "compiled":
            torch.compiler.reset()
            self._function = torch.compile(self._function, dynamic=False)
        if kind == "step":
            # On a GPU, PyTorch's default updates all parameters in a few operators.
            how = {"foreach": True} if on_meta else {"fused": self._is_tuned or None}
            self._optimizer = torch.optim.SGD(self._trained, RATE, MOMENTUM, **how)

    def _map(self, array: jax.Array) -> torch.Tensor:
        dtype = getattr(torch, array.dtype.name) if self._is_tuned else torch.float32
        tensor = torch.tensor(np.asarray(array, np.float32), dtype=dtype, device=DEVICE)
        if not self._maps or tensor.ndim < 2:
            return tensor
        return tensor.movedim(-1, 1) if self._is_tuned else tensor.movedim(-1, 1).contiguous()

    def __call__(self) -> tuple[list[torch.Tensor], Sequence[torch.Tensor]]:
        """The outputs, and the gradients of the inputs and then of the parameters."""
        with (
            torch.set_grad_enabled(self._kind != "fwd"),
            torch.autocast(DEVICE, torch.bfloat16, self._autocast),
        ):
            outputs = jax.tree.leaves(self._function(self._weights, *self._inputs, *self._fixed))
        gradients: Sequence[torch.Tensor] = ()
        if self._kind == "step":
            self._optimizer.zero_grad()
            outputs[0].backward()
            self._optimizer.step()
            gradients = [tensor.grad for tensor in self._trained]
        elif self._seeds:
            gradients = torch.autograd.grad(outputs, self._inputs + self._trained, self._seeds)
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return outputs, gradients

    def results(self) -> dict[str, list[np.ndarray]]:
        """One call's, with channels last."""
        outputs, gradients = self()

        def as_ours(x: torch.Tensor) -> np.ndarray:
            x = x.movedim(1, -1) if self._maps and x.ndim > 1 else x
            return x.detach().float().cpu().numpy()

        of_params = [x.reshape(-1) for x in gradients[len(self._inputs) :]]
        return {
            "outputs": list(map(as_ours, outputs)),
            "of_inputs": list(map(as_ours, gradients[: len(self._inputs)])),
            "of_params": [as_ours(torch.cat(of_params))] if of_params else [],
        }
