"""An exponential moving average (EMA) of a model's variables."""

import jax
import jax.numpy as jnp

from freqjax.engine.parameters import is_float, map_with_path
from freqjax.engine.task import Tree
from freqjax.errors import refuse


def update_average(average: Tree, variables: Tree, decay: float, step: jax.Array) -> Tree:
    """The average after the optimiser's update number `step`, counted from 1.

    The decay warms up as (1 + step) / (10 + step), so the initial weights are soon forgotten.
    BatchNorm statistics are averaged like the weights that they belong to. Whatever is not a float
    is copied.
    """
    weight = jnp.maximum(1 - decay, 9 / (10 + step.astype(jnp.float32)))

    def blend(old: jax.Array, new: jax.Array) -> jax.Array:
        # In this form, unlike `optax.incremental_update`'s, a frozen weight keeps its exact value.
        return (old + weight * (new - old)).astype(old.dtype) if is_float(old) else new

    return jax.tree.map(blend, average, variables)


def check_precision(variables: Tree) -> None:
    """Refuses 16-bit variables, in which the average's small steps would round to nothing."""
    narrow: list[str] = []

    def note(path: tuple[str, ...], x: jax.ShapeDtypeStruct) -> None:
        if is_float(x) and x.dtype.itemsize < 4:
            narrow.append(f"{'/'.join(path)} is {x.dtype}")

    map_with_path(note, variables)
    refuse(
        "A moving average needs float32 variables. Set param_dtype=jnp.float32 in the model "
        "(its dtype may stay), or ema_decay=0.",
        narrow,
        most=3,
    )
