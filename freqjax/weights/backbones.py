"""A backbone's variables from a file of pretrained weights."""

from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from freqjax.errors import InputError
from freqjax.weights.convert import from_torch
from freqjax.weights.dialects import translate
from freqjax.weights.sources import read_state_dict

EXAMPLE_IMAGES = jax.ShapeDtypeStruct((1, 56, 56, 3), jnp.float32)  # Every backbone takes these.
_CLASSIFIERS = ("fc.", "fc1000.", "pred.", "head.")


def pretrained_backbone(backbone: nn.Module, source: str | Path) -> dict[str, Any]:
    """The variables of a `ResNet`, `MSCAN` or `DINOv2`, without the layers that it lacks.

    `source` is as for `read_state_dict`, with the names of torchvision, timm, OpenMMLab, Caffe2 or
    Hugging Face's DINOv2.
    """
    state = read_state_dict(source)
    stages = range(getattr(backbone, "num_stages", 4) + 1, 5)
    spare = (*_CLASSIFIERS, *(f"layer{n}." for n in stages))
    try:
        translation = translate(state, backbone)
        arrays = {key.removeprefix("backbone."): x for key, x in translation.arrays.items()}
        arrays = {key: array for key, array in arrays.items() if not key.startswith(spare)}
        variables = from_torch(backbone, arrays, EXAMPLE_IMAGES)
        translation.check_strides(backbone)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return variables


pretrained_resnet = pretrained_backbone
