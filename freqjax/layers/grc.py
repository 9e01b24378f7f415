"""Global receptive convolution (FCN+, Ren et al., Neurocomputing 2025)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.errors import InputError
from freqjax.ops.maps import with_rank


class GlobalReceptiveConv(nn.Conv):
    """A 2-D `nn.Conv` whose input first goes through `ops.global_shift`.

    It takes every argument of `nn.Conv` and has the same parameters, so trained weights move
    freely between the two.

    Attributes:
        grid: Patches as (rows, columns).
        portion: Share of the input channels that come from other patches.
        wrap: "patches" (the authors' code) or "torus" (the paper's formula).
    """

    grid: Sequence[int] = (4, 4)
    portion: float = 0.5
    wrap: str = "patches"

    def __call__(self, inputs: jax.Array) -> jax.Array:
        """[..., H, W, C] -> [..., H', W', features]."""
        if isinstance(self.kernel_size, int) or len(self.kernel_size) != 2:
            raise InputError(f"kernel_size must be a pair such as (3, 3), got {self.kernel_size}.")
        shifted = ops.global_shift(inputs, grid=self.grid, portion=self.portion, wrap=self.wrap)
        return super().__call__(shifted)


class GatedShift(nn.Module):
    """Our own: blends a map with its `ops.global_shift`, by a learnt gate for each channel.

    The gates start at 0, where it is the identity, so it can go before a pretrained convolution.
    With all gates at 1, the two are a `GlobalReceptiveConv`, whose attributes it shares.
    """

    grid: Sequence[int] = (4, 4)
    portion: float = 0.5
    wrap: str = "patches"
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """[..., H, W, C] -> the same shape."""
        gate = self.param("gate", nn.initializers.zeros, x.shape[-1:], self.param_dtype)
        shifted = ops.global_shift(x, grid=self.grid, portion=self.portion, wrap=self.wrap)
        return x + with_rank(gate.astype(x.dtype), x) * (shifted - x)
