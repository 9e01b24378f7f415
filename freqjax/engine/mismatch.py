"""Says how the arrays in a sound checkpoint differ from those that a reader asks for."""

from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from freqjax.engine.task import Tree
from freqjax.errors import InputError

_MOST_LISTED = 6
_OF_MODEL = "The model's variables differ", "the model that it was trained with"
_OF_OPTIMIZER = (
    "The optimiser's state differs",
    "the optimiser, the accumulation and the frozen layers that it was trained with",
)


class MismatchError(InputError):
    """A sound checkpoint that was written for another model or optimiser."""


def check_matches(folder: epath.Path, item: str, stored: Tree, wanted: Tree) -> None:
    """Raises unless Orbax's metadata of an item, `stored`, has the paths and types of `wanted`."""
    there, now = _describe(stored), _describe(wanted)
    differences = [
        f"  {path}: {there.get(path, 'absent')} there, {now.get(path, 'absent')} now"
        for path in sorted(there.keys() | now.keys())
        if there.get(path) != now.get(path)
    ]
    if not differences:
        return
    if (rest := len(differences) - _MOST_LISTED) > 0:
        differences[_MOST_LISTED:] = [f"  and {rest} more"]
    subject, original = _OF_OPTIMIZER if item == "optimizer" else _OF_MODEL
    advice = f"The checkpoint is left as it is. Use {original}, or train in a new work directory."
    raise MismatchError(
        "\n".join([f"{subject} from the checkpoint {folder}:", *differences, advice])
    )


def _describe(tree: Tree) -> dict[str, str]:
    flat = ocp.tree.to_flat_dict(tree, sep="/", keep_empty_nodes=True)
    return {path: _describe_leaf(leaf) for path, leaf in flat.items()}


def _describe_leaf(leaf: Any) -> str:
    if not hasattr(leaf, "dtype"):
        return "empty"
    if jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):  # Stored as its integers.
        leaf = jax.eval_shape(jax.random.key_data, leaf)
    return f"{leaf.dtype}{list(leaf.shape)}"
