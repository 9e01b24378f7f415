"""The paths of a model's parameters, and which of them are trained."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from freqjax.engine.task import Objective, Tree

Path = tuple[str, ...]


def map_with_path(function: Callable[[Path, Any], Any], tree: Tree) -> Tree:
    """`function(path, leaf)` for each leaf, with paths such as ("backbone", "conv1", "kernel")."""

    def apply(keys: tuple[Any, ...], leaf: Any) -> Any:
        return function(tuple(jax.tree_util.keystr((key,), simple=True) for key in keys), leaf)

    return jax.tree.map_with_path(apply, tree)


def is_float(array: Any) -> bool:
    """True for real and complex arrays; false for integers, booleans and PRNG keys."""
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def trained_mask(task: Objective, params: Tree) -> Tree:
    """True for each parameter that is a float and is not frozen."""
    return map_with_path(lambda path, x: is_float(x) and task.role(path) != "frozen", params)


def select(mask: Tree, if_true: Tree, if_false: Tree) -> Tree:
    """Each leaf from one of two trees. `mask` holds Python booleans, so this computes nothing."""
    return jax.tree.map(lambda chosen, a, b: a if chosen else b, mask, if_true, if_false)


def as_floats(params: Tree) -> Tree:
    """`params` with float zeros in place of other types, which `jax.grad` and optax refuse."""
    return jax.tree.map(lambda x: x if is_float(x) else jnp.zeros(x.shape), params)
