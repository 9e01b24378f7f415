"""UPerNet's decoder (Xiao et al., ECCV 2018), with a choice of fusion."""

import functools
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from freqjax import ops
from freqjax.layers.freqfusion import FreqFusion
from freqjax.models.fpn import top_down
from freqjax.models.semantic_heads import Head
from freqjax.ops.maps import widen

_POOLED_SIDES = (1, 2, 3, 6)


def _average_pool(x: jax.Array, side: int) -> jax.Array:
    """[B, H, W, C] -> [B, side, side, C], over the windows of PyTorch's adaptive pooling."""
    pooled = widen(x)
    for length in x.shape[1:3]:
        cell, pixel = np.arange(side)[:, None], np.arange(length)
        covered = (pixel >= cell * length // side) & (pixel * side < (cell + 1) * length)
        shares = jnp.asarray(covered / covered.sum(axis=1, keepdims=True), pooled.dtype)
        # Not a matmul, which the GPU compiler of jax 0.10 cannot tile for a side of 3 or 6.
        pooled = (pooled[:, None] * shares[None, :, :, None, None]).sum(axis=2).swapaxes(1, 2)
    return pooled.astype(x.dtype)


class UPerHead(Head):
    """A feature pyramid topped by pyramid pooling, whose levels are concatenated at the finest.

    Attributes:
        fusion: As in `FPN`.
        freqfusion: As in `FPN`.
        strides: As in `FPN`.
    """

    fusion: str = "freqfusion"
    freqfusion: Callable[..., FreqFusion] = FreqFusion
    strides: Sequence[int] = ()

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], *, train: bool) -> jax.Array:
        """Returns float32 logits [B, H, W, num_classes] at the size of the finest level."""
        *lower, top = levels
        context = [
            self._refine(_average_pool(top, side), f"psp_modules_{n}_1", train, size=1)
            for n, side in enumerate(_POOLED_SIDES)
        ]
        laterals = [
            self._refine(x, f"lateral_convs_{n}", train, size=1) for n, x in enumerate(lower)
        ]
        laterals.append(self._refine(_concatenate_resized([top, *context]), "bottleneck", train))
        fuse = functools.partial(self.freqfusion, dtype=self.dtype, param_dtype=self.param_dtype)
        *lower, top = top_down(laterals, self.fusion, fuse, self.strides)
        self.sow("intermediates", "fused", lower[0])
        lower = [self._refine(x, f"fpn_convs_{n}", train) for n, x in enumerate(lower)]
        return self._classify(
            self._refine(_concatenate_resized([*lower, top]), "fpn_bottleneck", train), train
        )


def _concatenate_resized(maps: Sequence[jax.Array]) -> jax.Array:
    """Resizes the maps to the size of the first, and concatenates their channels."""
    return jnp.concatenate([ops.resize(x, maps[0].shape[1:3]) for x in maps], axis=-1)
