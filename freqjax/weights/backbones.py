"""A backbone's variables from a file of pretrained weights."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from freqjax.errors import InputError
from freqjax.pixels import MEAN, STD
from freqjax.weights.convert import fill_module
from freqjax.weights.dialects import translate
from freqjax.weights.sources import StateDict, read_state_dict

_CLIP_MEAN = 255 * np.array((0.48145466, 0.4578275, 0.40821073))
_CLIP_STD = 255 * np.array((0.26862954, 0.26130258, 0.27577711))


def pretrained_backbone(backbone: Any, source: str | Path, bands: int = 3) -> dict[str, Any]:
    """The pretrained variables of a `models.Backbone`, for images with this many `bands`.

    Parts that have no pretrained weights, such as DINOv2's stem, are left out. `merge_backbone`
    puts the result into a whole network's variables.

    Args:
        backbone: The module.
        source: As for `read_state_dict`, with the names of torchvision, timm, OpenMMLab, Caffe2 or
            Hugging Face's DINOv2. A classifier and stages that the module lacks are skipped.
        bands: If the weights are for RGB, their first layer is adapted as in `adapt_to_bands`.
    """
    if bands < 1:
        raise InputError(f"bands must be at least 1, got {bands}.")
    shapes, state = pretrained_shapes(backbone, bands), read_state_dict(source)
    try:
        translation = translate(state)
        arrays = {key.removeprefix("backbone."): x for key, x in translation.arrays.items()}
        if ".clip_laion" in str(source):  # timm's tag for the ConvNeXts that were trained by CLIP.
            _fold_clip_statistics(arrays)
        if bands != 3:
            first_layers = _first_layers(backbone)
            for key, array in arrays.items():
                if key.replace(".", "_") in first_layers and array.shape[1:2] == (3,):
                    arrays[key] = adapt_to_bands(array, bands)
        variables = fill_module(backbone, shapes, arrays)
        translation.check_options(backbone)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return variables


def merge_backbone(fresh: Mapping[str, Any], pretrained: Mapping[str, Any]) -> dict[str, Any]:
    """A network's `fresh` variables, with the `pretrained` ones put in under "backbone"."""
    merged = traverse_util.flatten_dict(fresh, keep_empty_nodes=True)
    for (collection, *path), array in traverse_util.flatten_dict(pretrained).items():
        key = (collection, "backbone", *path)
        if key not in merged or merged[key].shape != array.shape:
            raise InputError(
                f"The network has no {'/'.join(key)} of shape {list(array.shape)}. Load the "
                "weights for its own backbone and number of bands."
            )
        merged[key] = array
    return traverse_util.unflatten_dict(merged)


def adapt_to_bands(weight: np.ndarray, bands: int) -> np.ndarray:
    """A first layer for RGB, [F, 3, H, W] -> one for `bands`, [F, bands, H, W].

    The bands take the red, green and blue filters in turn, and those with the same colour share its
    weight equally. With under three bands, all of them share the colours that are left. So an image
    whose bands are all alike gives the same activations as before.
    """
    shares = np.arange(bands) % 3 == np.arange(3)[:, None]
    shares[bands:] = True
    return np.einsum("fc...,cb->fb...", weight.astype(float), shares / shares.sum(1, keepdims=True))


def pretrained_shapes(backbone: Any, bands: int = 3) -> dict[str, Any]:
    """The shapes and types of those variables of a backbone that have pretrained weights."""
    images = jax.ShapeDtypeStruct((1, *[2 * backbone.strides[-1]] * 2, bands), jnp.float32)
    init = functools.partial(backbone.init, train=False)
    shapes = traverse_util.flatten_dict(jax.eval_shape(init, jax.random.key(0), images))
    return traverse_util.unflatten_dict(
        {path: x for path, x in shapes.items() if backbone.layers_above(path[1:]) is not None}
    )


def _first_layers(backbone: Any) -> set[str]:
    """The kernels whose shape depends on the bands, by PyTorch's names with "_" for "."."""
    grey, rgb = (traverse_util.flatten_dict(pretrained_shapes(backbone, n)) for n in (1, 3))
    return {
        "_".join([*path[1:-1], "weight"]) for path in rgb if rgb[path].shape != grey[path].shape
    }


def _fold_clip_statistics(arrays: StateDict) -> None:
    """Makes a ConvNeXt's stem take our normalisation. It has no padding, so that is exact."""
    if "stem.0.weight" in arrays and "stem.0.bias" in arrays:
        weight = arrays["stem.0.weight"] / _CLIP_STD[:, None, None]
        shift = np.einsum("fchw,c->f", weight, MEAN - _CLIP_MEAN)
        arrays["stem.0.weight"] = weight * np.reshape(STD, (3, 1, 1))
        arrays["stem.0.bias"] = arrays["stem.0.bias"] + shift
