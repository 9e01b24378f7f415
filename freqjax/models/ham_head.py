"""SegNeXt's decoder, a Hamburger (Geng et al., ICLR 2021), with a choice of fusion."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from freqjax import ops
from freqjax.errors import check_choice
from freqjax.layers.conv import Conv, he_normal
from freqjax.layers.freqfusion import FreqFusion
from freqjax.layers.norm import GroupNorm
from freqjax.models.fpn import FUSIONS
from freqjax.models.semantic_heads import Head
from freqjax.ops.maps import widen

_UPDATES = {True: 6, False: 7}  # In training, and in inference.
_EPSILON = 1e-6
_NORM_GROUPS = 32


def fixed_bases(features: int, rank: int) -> np.ndarray:
    """Uniform numbers [features, rank], from a generator whose stream NumPy never changes."""
    return np.random.RandomState(0).random_sample((features, rank)).astype(np.float32)


def low_rank(x: jax.Array, bases: jax.Array, updates: int) -> jax.Array:
    """Non-negative [B, N, C] as the product that NMF finds from the `bases` [B, C, R]."""

    def update(factor: jax.Array, x: jax.Array, other: jax.Array) -> jax.Array:
        return factor * (x @ other) / (factor @ (other.mT @ other) + _EPSILON)

    bases /= jnp.linalg.norm(bases, axis=1, keepdims=True)
    codes = nn.softmax(x @ bases)
    for _ in range(updates):
        codes = update(codes, x, bases)
        bases = update(bases, x.mT, codes)
    return update(codes, x, bases) @ bases.mT


class HamHead(Head):
    """Concatenates the last three levels, and adds a low-rank approximation of the result to it.

    Attributes:
        fusion: How the coarse levels reach the finest: "freqfusion", "bilinear" or "nearest".
        freqfusion: `FreqFusion`, or a `functools.partial` of it with other options.
        compress_ratio: If not 0, `compressed_channels` is the channels of both inputs over this.
        rank: Of the approximation.
        bases: Gives its starting point in inference, from (features, rank). Training draws a new
            one for each image; the authors do so in inference too, so their scores vary.
    """

    fusion: str = "freqfusion"
    freqfusion: Callable[..., FreqFusion] = functools.partial(
        FreqFusion, hamming_window=False, direction_feat="sim"
    )
    compress_ratio: int = 4
    rank: int = 16
    bases: Callable[[int, int], np.ndarray] = fixed_bases

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], *, train: bool) -> jax.Array:
        """Returns float32 logits [B, H, W, num_classes] at the size of the third-last level."""
        x = self._fuse(levels[-3:])
        self.sow("intermediates", "fused", x)
        x = nn.relu(self._project(x, "squeeze"))
        y = nn.relu(self._project(x, "hamburger_ham_in", normalise=False))
        shape = (len(x), self.features, self.rank)
        if train:
            bases = jax.random.uniform(self.make_rng("dropout"), shape)
        else:
            bases = jnp.broadcast_to(self.bases(*shape[1:]), shape)
        y = low_rank(widen(jax.lax.collapse(y, 1, 3)), bases, _UPDATES[train]).reshape(x.shape)
        x = nn.relu(x + self._project(y.astype(x.dtype), "hamburger_ham_out"))
        return self._classify(nn.relu(self._project(x, "align")), train)

    def _fuse(self, levels: Sequence[jax.Array]) -> jax.Array:
        check_choice("fusion", self.fusion, FUSIONS)
        if self.fusion != "freqfusion":
            enlarge = functools.partial(ops.resize, size=levels[0].shape[1:3], method=self.fusion)
            return jnp.concatenate(list(map(enlarge, levels)), axis=-1)
        x = levels[-1]
        for index, fine in enumerate(levels[-2::-1]):
            options: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
            if self.compress_ratio:
                channels = fine.shape[-1] + x.shape[-1]
                options["compressed_channels"] = channels // self.compress_ratio
            fusion = self.freqfusion(name=f"freqfusions_{index}", **options)
            # Interleaved, so that each group of the next resampling holds some of both.
            groups = fusion.feature_resample_group if fusion.feature_resample else 1
            blocks = [y.reshape(*y.shape[:3], groups, -1) for y in fusion(fine, x)]
            x = jax.lax.collapse(jnp.concatenate(blocks, axis=-1), 3)
        return x

    def _project(self, x: jax.Array, name: str, normalise: bool = True) -> jax.Array:
        x = Conv(
            self.features,
            1,
            use_bias=not normalise,
            kernel_init=he_normal,
            dtype=self.dtype,
            param_dtype=self.param_dtype,
            name=f"{name}_conv",
        )(x)
        if not normalise:
            return x
        groups = math.gcd(_NORM_GROUPS, self.features)
        return GroupNorm(groups, self.param_dtype, name=f"{name}_gn")(x)
