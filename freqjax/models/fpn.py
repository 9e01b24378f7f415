"""The feature pyramid (Lin et al., CVPR 2017), with a choice of fusion."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype, Initializer

from freqjax import ops
from freqjax.errors import check_choice
from freqjax.layers.conv import Conv, xavier_uniform
from freqjax.layers.freqfusion import FreqFusion

FUSIONS = ("nearest", "bilinear", "freqfusion")


def top_down(
    levels: Sequence[jax.Array],
    fusion: str,
    freqfusion: Callable[..., FreqFusion],
    strides: Sequence[int],
    refine: Callable[[int, jax.Array], jax.Array] = lambda _, x: x,
) -> list[jax.Array]:
    """Adds each level to the next finer one, from the top. The calling module owns the weights.

    Two levels with the same stride are added as they are. Each sum passes through
    `refine(level, sum)` before it goes further down.
    """
    check_choice("fusion", fusion, FUSIONS)
    levels = list(levels)
    same_size = {i for i, pair in enumerate(itertools.pairwise(strides)) if pair[0] == pair[1]}
    for i in reversed(range(len(levels) - 1)):
        fine, coarse = levels[i : i + 2]
        if fusion != "freqfusion":
            coarse = ops.resize(coarse, fine.shape[1:3], method=fusion)
        elif i not in same_size:
            fine, coarse = freqfusion(name=f"alignment_{i}")(fine, coarse)
        levels[i] = refine(i, fine + coarse)
    return levels


class FPN(nn.Module):
    """Projects each level to one width and adds the coarser levels to it, from the top down.

    Attributes:
        features: Width of every output.
        fusion: How a coarse level reaches the next: "nearest", "bilinear" or "freqfusion".
        freqfusion: `FreqFusion`, or a `functools.partial` of it with other options.
        strides: The backbone's. They are needed only if it is dilated: two levels with the same
            stride are added as they are.
        extra_level: A further output at half the size of the last. "subsample" takes every other
            cell of that output. "conv" adds a strided 3x3 convolution of the last input as a level.
    """

    features: int = 256
    fusion: str = "freqfusion"
    freqfusion: Callable[..., FreqFusion] = FreqFusion
    strides: Sequence[int] = ()
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    extra_level: str | None = None
    kernel_init: Initializer = xavier_uniform

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array]) -> list[jax.Array]:
        """Maps [B, H, W, C], each half the size of the one before -> [B, H, W, features] each."""
        check_choice("extra_level", self.extra_level, (None, "subsample", "conv"))
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        conv = functools.partial(Conv, self.features, kernel_init=self.kernel_init, **types)
        laterals = [conv(size=1, name=f"lateral_convs_{i}_conv")(x) for i, x in enumerate(levels)]
        if self.extra_level == "conv":
            name = f"lateral_convs_{len(levels)}_conv"
            laterals.append(conv(size=3, stride=2, name=name)(levels[-1]))
        fuse = functools.partial(self.freqfusion, **types)
        laterals = top_down(laterals, self.fusion, fuse, self.strides)
        self.sow("intermediates", "fused", laterals[0])
        outputs = [conv(size=3, name=f"fpn_convs_{i}_conv")(x) for i, x in enumerate(laterals)]
        if self.extra_level == "subsample":
            outputs.append(outputs[-1][:, ::2, ::2])
        return outputs
