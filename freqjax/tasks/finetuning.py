"""Starting from another run's variables, as far as they fit."""

import logging
from typing import Any

from flax import traverse_util

from freqjax.errors import InputError

_CLASS_LAYERS = {"conv_seg", "cls_score", "bbox_pred", "predictor"}
_log = logging.getLogger(__name__)


def take_over(
    fresh: dict[str, Any], earlier: dict[str, Any], *, source: str, same_classes: bool
) -> dict[str, Any]:
    """`fresh` with each layer that `earlier` has in the same shape.

    Layers with an output for each class start afresh unless the classes are the same.
    """
    new, old = traverse_util.flatten_dict(fresh), traverse_util.flatten_dict(earlier)
    afresh = sorted(
        {
            path[1:-1]
            for path, array in new.items()
            if path not in old
            or old[path].shape != array.shape
            or (path[-2] in _CLASS_LAYERS and not same_classes)
        }
    )
    if misfits := [layer for layer in afresh if layer[0] == "backbone"]:
        raise InputError(
            f"The backbone of {source} does not fit at {'/'.join(misfits[0])}. Use that run's "
            "model.backbone keys."
        )
    _log.info(
        "Fine-tuning from %s. These layers start afresh: %s",
        source,
        ", ".join(map("/".join, afresh)) or "none",
    )
    return traverse_util.unflatten_dict(
        {path: array if path[1:-1] in afresh else old[path] for path, array in new.items()}
    )
