"""Starting from another run's variables, as far as they fit."""

import dataclasses
import functools
import logging
from typing import Any

import flax.linen as nn
import jax
from flax import traverse_util

from freqjax.errors import InputError
from freqjax.tasks.history import History
from freqjax.weights.backbones import EXAMPLE_IMAGES

_CLASS_LAYERS = {"conv_seg", "cls_score", "bbox_pred", "predictor"}
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """The classes, variables and history of the model that `train.init_from` names."""

    class_names: tuple[str, ...]
    variables: dict[str, Any]
    history: History


def check_backbone(backbone: nn.Module, earlier: dict[str, Any], *, source: str) -> None:
    """Refuses an `earlier` model that lacks one of this backbone's variables in the same shape."""
    init = functools.partial(backbone.init, train=False)
    wanted = traverse_util.flatten_dict(jax.eval_shape(init, jax.random.key(0), EXAMPLE_IMAGES))
    old = {path: array.shape for path, array in traverse_util.flatten_dict(earlier).items()}
    for (collection, *path), array in wanted.items():
        if old.get((collection, "backbone", *path)) != array.shape:
            raise InputError(
                f"The backbone of {source} does not fit at backbone/{'/'.join(path)}. Use that "
                "run's model.backbone keys."
            )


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
    _log.info(
        "Fine-tuning from %s. These layers start afresh: %s",
        source,
        ", ".join(map("/".join, afresh)) or "none",
    )
    return traverse_util.unflatten_dict(
        {path: array if path[1:-1] in afresh else old[path] for path, array in new.items()}
    )
