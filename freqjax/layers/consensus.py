"""Neighbourhood consensus: 4-D convolutions that favour matches whose neighbours agree."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax.errors import InputError, check_choice
from freqjax.layers.conv4d import Conv4D, convolve

Weights = tuple[jax.Array, jax.Array]
Chain = list[tuple[str, tuple[int, ...], int]]  # Layers in a row: name, kernel size, features.

_I, _A = (5, 5, 5, 5), (3, 3, 5, 5)
# Stages follow one another. The chains of a stage read one input, and their outputs are joined.
_STAGES: dict[str, list[list[Chain]]] = {
    "b": [
        [[("conv0_0", _A, 8)], [("conv1_0", _I, 8)]],
        [[("conv2_0", _I, 16), ("conv2_2", _I, 1)]],
    ],
    "c": [
        [[("conv0_0", _I, 16)]],
        [[("conv10_0", _A, 8)], [("conv11_0", _I, 8)]],
        [[("conv2_0", _I, 1)]],
    ],
    "d": [
        [[("conv00_0", _A, 8)], [("conv01_0", _I, 8)]],
        [[("conv10_0", _A, 8)], [("conv11_0", _I, 8)]],
        [[("conv2_0", _I, 1)]],
    ],
}
VARIANTS = ("d", "a", "b", "c")


class NeighbourhoodConsensus(nn.Module):
    """The filters of ANC-Net's figure 3 (Li et al., CVPR 2020). Every convolution has a ReLU.

    It starts near the identity, so that its last ReLU passes a gradient whatever the seed.

    Attributes:
        variant: "a" is NC-Net's three isotropic layers. "b" to "d" add 3x3x5x5 kernels.
        symmetric: Add each stage's result for the two images swapped.
        features: The hidden widths of variant "a".
        kernel_size: The side of its kernels.
    """

    variant: str = "d"
    symmetric: bool = True
    features: Sequence[int] = (16, 16)
    kernel_size: int = 5
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, volume: jax.Array) -> jax.Array:
        """[..., Hs, Ws, Ht, Wt, 1] -> the same shape."""
        shape = (*volume.shape[:-1], 1)
        if volume.ndim > 6:  # The biases' gradients are reductions; see `ops.mutual_filter`.
            volume = jax.lax.collapse(volume, 0, -5)
        for chains in self._stages():
            volume = self._stage(
                volume, [self._declare(chain, volume.shape[-1]) for chain in chains]
            )
        return volume.reshape(shape)

    def _stages(self) -> list[list[Chain]]:
        check_choice("variant", self.variant, VARIANTS)
        if self.variant == "a":
            size, widths = (self.kernel_size,) * 4, (*self.features, 1)
            return [[[(f"conv_{2 * n}", size, width) for n, width in enumerate(widths)]]]
        if (tuple(self.features), self.kernel_size) != ((16, 16), 5):
            raise InputError('Only variant "a" takes other features or another kernel_size.')
        return _STAGES[self.variant]

    def _declare(self, chain: Chain, channels: int) -> list[Weights]:
        layers = []
        for index, (name, size, features) in enumerate(chain):
            gain = 0.5 if self.symmetric and index == 0 else 1.0
            conv = Conv4D(features, size, identity=gain, param_dtype=self.param_dtype, name=name)
            layers.append(conv.weights(channels))
            channels = features
        return layers

    def _stage(self, x: jax.Array, chains: list[list[Weights]]) -> jax.Array:
        """Swapping the kernels' axes equals swapping the images, so all first layers run as one."""
        count = len(chains)
        if self.symmetric:
            chains = chains + [
                [(k.transpose(2, 3, 0, 1, 4, 5), b) for k, b in chain] for chain in chains
            ]
        kernels, biases = zip(*(chain[0] for chain in chains), strict=True)
        side = max(max(kernel.shape[:4]) for kernel in kernels)
        padded = [
            jnp.pad(k, [((side - n) // 2,) * 2 for n in k.shape[:4]] + [(0, 0)] * 2)
            for k in kernels
        ]
        x = nn.relu(convolve(x, jnp.concatenate(padded, -1), jnp.concatenate(biases), self.dtype))
        if all(len(chain) == 1 for chain in chains):
            parts = jnp.split(x, len(chains) // count, axis=-1)
        else:  # Such a stage has one chain for each order of the images.
            parts = []
            for part, chain in zip(jnp.split(x, len(chains), axis=-1), chains, strict=True):
                for kernel, bias in chain[1:]:
                    part = nn.relu(convolve(part, kernel, bias, self.dtype))
                parts.append(part)
        return sum(parts[1:], parts[0])
