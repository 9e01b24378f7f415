"""Our own head for backbones whose coarsest map already separates the classes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax

from freqjax.layers.conv import Conv, xavier_uniform
from freqjax.layers.freqfusion import FreqFusion
from freqjax.models.fpn import top_down
from freqjax.models.semantic_heads import Head


class LightHead(Head):
    """Projects each level to `features` channels, fuses them from the top down, and classifies.

    It is not from any of the papers. All but the fusion is linear, so it needs little data.

    Attributes:
        fusion: How a coarse level reaches the next: "nearest", "bilinear" or "freqfusion".
        freqfusion: `FreqFusion`, or a `functools.partial` of it with other options.
        strides: The backbone's. They are needed only if it is dilated.
        num_convs: 3x3 conv-BN-ReLU layers after each fusion.
    """

    fusion: str = "freqfusion"
    freqfusion: Callable[..., FreqFusion] = FreqFusion
    strides: Sequence[int] = ()
    num_convs: int = 0

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], *, train: bool) -> jax.Array:
        """Returns float32 logits [B, H, W, num_classes] at the size of the finest level."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        project = functools.partial(Conv, self.features, 1, kernel_init=xavier_uniform, **types)

        def refine(level: int, x: jax.Array) -> jax.Array:
            for index in range(self.num_convs):
                x = self._refine(x, f"convs_{level}_{index}", train)
            return x

        laterals = [project(name=f"lateral_{i}")(x) for i, x in enumerate(levels)]
        fuse = functools.partial(self.freqfusion, **types)
        fused = top_down(laterals, self.fusion, fuse, self.strides, refine)[0]
        self.sow("intermediates", "fused", fused)
        return self._classify(fused, train)
