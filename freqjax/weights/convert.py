"""From PyTorch's names and layouts to Flax's."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from freqjax.errors import InputError

_TORCH_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "var": "running_var",
}
CONSTANTS = ("hamming_lowpass", "hamming_highpass", "init_pos", "num_batches_tracked")
_MAX_LISTED = 5


def from_torch(
    module: nn.Module, state_dict: Mapping[str, Any], *example_inputs: Any, **options: Any
) -> dict[str, Any]:
    """Builds a module's variables from a PyTorch state dict.

    A key matches a variable if the two paths read the same with "_" for every separator, so
    "layer1.0.conv1.weight" fills layer1_0/conv1/kernel. Constant buffers are skipped, and so
    are keys that start with a prefix in the module's `unused_in_torch`, if it has that attribute.

    Args:
        module: Any Linen module with convolution, dense and normalisation layers.
        state_dict: NumPy arrays under PyTorch's names and in its layouts.
        *example_inputs: Arguments of the module. Of arrays, only shapes and types are read.
        **options: Keyword arguments of the module. `train` is False unless given.

    Returns:
        Variables as `module.init` would return them.

    Raises:
        InputError: If a variable is missing, a key is left over, or a shape differs.
    """
    if "train" in list(inspect.signature(module.__call__).parameters)[len(example_inputs) :]:
        options.setdefault("train", False)

    def init() -> Any:
        inputs = jax.tree.map(
            lambda x: jnp.zeros_like(x) if hasattr(x, "shape") else x, example_inputs
        )
        return module.init(jax.random.key(0), *inputs, **options)

    return fill_module(module, jax.eval_shape(init), state_dict)


def fill_module(module: object, shapes: Any, state_dict: Mapping[str, Any]) -> dict[str, Any]:
    """`fill`, without the constant buffers and the keys that `module` declares unused."""
    unused = getattr(module, "unused_in_torch", ())
    arrays = {
        key: array
        for key, array in state_dict.items()
        if not key.endswith(CONSTANTS) and not key.startswith(unused)
    }
    return fill(shapes, arrays, f"this {type(module).__name__}", "check its options")


def fill(shapes: Any, state_dict: Mapping[str, Any], owner: str, advice: str) -> dict[str, Any]:
    """Variables of these `shapes`, using every key. `owner` and `advice` go into the error."""
    wanted, keys = traverse_util.flatten_dict(shapes), {k.replace(".", "_"): k for k in state_dict}
    variables, missing, misshapen = {}, [], []
    for path, target in wanted.items():
        name = ".".join([*path[1:-1], _TORCH_LEAVES.get(path[-1], path[-1])])
        key = keys.pop(name.replace(".", "_"), None)
        if key is None:
            missing.append(name)
            continue
        array = np.asarray(state_dict[key])
        if path[-1] == "kernel":
            array = _as_flax_kernel(array, target.shape)
        if array.shape != target.shape:
            misshapen.append(f"{key} gives {list(array.shape)} for {list(target.shape)}")
        variables[path] = jnp.asarray(array, target.dtype)
    problems = {"missing": missing, "unused": list(keys.values()), "wrong shape": misshapen}
    if any(problems.values()):
        lines = [
            f"  {len(names)} {kind}: {', '.join(names[:_MAX_LISTED])}"
            + (", ..." if len(names) > _MAX_LISTED else "")
            for kind, names in problems.items()
            if names
        ]
        title = f"The weights do not fit {owner}; {advice}."
        if not variables:
            title = (
                f"No name in the weights matches {owner}. They are for another kind of network, or "
                "from a framework whose names are not known."
            )
        raise InputError("\n".join([title, *lines]))
    return traverse_util.unflatten_dict(variables)


def _as_flax_kernel(weight: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """[out, in, *window] -> [*window, in, out]."""
    if weight.shape == (shape[-1], math.prod(shape[:-1])):
        # A linear layer may read a flattened map, which in PyTorch has its channels first.
        weight = weight.reshape(len(weight), *np.roll(shape[:-1], 1))
    elif weight.ndim == 6:  # NC-Net and ANC-Net store a 4-D kernel's first axis in front.
        weight = np.moveaxis(weight, 0, 2)
    return weight.transpose(*range(2, weight.ndim), 1, 0) if weight.ndim > 1 else weight
