"""Global receptive convolution (FCN+, Ren et al., Neurocomputing 2025)."""

from collections.abc import Sequence

import flax.linen as nn
import jax

from freqjax import ops
from freqjax.errors import InputError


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
