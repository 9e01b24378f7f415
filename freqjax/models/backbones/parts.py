"""Pieces that several backbones share."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from freqjax.errors import InputError
from freqjax.layers.dense import flat_dense


def embed_patches(x: jax.Array, features: int, side: int, **options: Any) -> jax.Array:
    """A convolution whose stride is its `side`: [B, H, W, C] -> [B, H / side, W / side, features].

    The calling module owns the weights. `options` go to the dense layer.
    """
    batch, height, width, channels = x.shape
    patches = x.reshape(batch, height // side, side, width // side, side, channels)
    return flat_dense(features, **options)(patches.swapaxes(2, 3))


def drop_path(branch: jax.Array, rate: float, train: bool) -> jax.Array:
    """Stochastic depth: in training, zeroes a residual branch for a random share of the batch."""
    return nn.Dropout(rate, tuple(range(1, branch.ndim)), not train)(branch)


def drop_rates(last: float, count: int) -> list[float]:
    """A drop-path rate for each of `count` blocks, rising evenly from 0 to `last`."""
    return np.linspace(0, last, count).tolist()


def blocks_above(blocks: Sequence[int], stage: int, index: int) -> int:
    """How many blocks follow block `index` of a `stage`. Stages count from 1; 0 is the stem."""
    return sum(blocks[stage - 1 :]) - index - 1 if stage else sum(blocks)


def check_four_stages(**options: Sequence[int]) -> None:
    """Refuses an option that is given, but is not a positive number for each of four stages."""
    for name, values in options.items():
        if values and (len(values) != 4 or min(values) < 1):
            raise InputError(f"{name} must be four positive numbers, got {values}.")


def check_size(images: jax.Array, multiple: int, backbone: str) -> None:
    """Refuses images [B, H, W, C] whose sides are not multiples of `multiple`."""
    height, width = images.shape[1:3]
    if height % multiple or width % multiple:
        raise InputError(
            f"{backbone} needs sides that are multiples of {multiple}, got {height}x{width}. "
            "Pad or resize the images."
        )
