"""What the heads for semantic segmentation share, and the two simplest: FCN and semantic FPN."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.layers.conv import Conv, he_normal
from freqjax.layers.norm import BatchNorm
from freqjax.ops.maps import widen


class _ConvNormRelu(nn.Module):
    features: int
    size: int
    dtype: Dtype | None
    param_dtype: Dtype

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = Conv(
            self.features,
            self.size,
            use_bias=False,
            kernel_init=he_normal,
            dtype=self.dtype,
            param_dtype=self.param_dtype,
            name="conv",
        )(x)
        return nn.relu(BatchNorm(param_dtype=self.param_dtype, name="bn")(x, train=train))


class Head(nn.Module):
    """What the heads share: their width `features`, and channel dropout before a 1x1 classifier."""

    num_classes: int
    features: int = 256
    dropout: float = 0.1
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    def _refine(self, x: jax.Array, name: str, train: bool, size: int = 3) -> jax.Array:
        layer = _ConvNormRelu(self.features, size, self.dtype, self.param_dtype, name=name)
        return layer(x, train=train)

    def _classify(self, x: jax.Array, train: bool) -> jax.Array:
        x = nn.Dropout(self.dropout, broadcast_dims=(1, 2))(x, deterministic=not train)
        classifier = Conv(
            self.num_classes,
            1,
            kernel_init=nn.initializers.normal(0.01),
            dtype=self.dtype,
            param_dtype=self.param_dtype,
            name="conv_seg",
        )
        return widen(classifier(x))


class FCNHead(Head):
    """3x3 conv-BN-ReLU layers on one level, then channel dropout and a 1x1 classifier.

    Attributes:
        level: Which map to read.
        num_convs: Number of 3x3 layers.
        concat_input: Pass the input and the layers' result, concatenated, through one more.
    """

    level: int = -1
    num_convs: int = 2
    concat_input: bool = True

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], *, train: bool) -> jax.Array:
        """Returns float32 logits [B, H, W, num_classes] at the size of its level."""
        x = y = levels[self.level]
        self.sow("intermediates", "fused", x)
        for index in range(self.num_convs):
            y = self._refine(y, f"convs_{index}", train)
        if self.concat_input:
            y = self._refine(jnp.concatenate([x, y], axis=-1), "conv_cat", train)
        return self._classify(y, train)


class FPNHead(Head):
    """Semantic FPN (Kirillov et al., CVPR 2019): refines each level up to the finest, and sums."""

    @nn.compact
    def __call__(self, levels: Sequence[jax.Array], *, train: bool) -> jax.Array:
        """Returns float32 logits [B, H, W, num_classes] at the size of the finest level."""
        total = self._refine(levels[0], "scale_heads_0_0", train)
        for index, x in enumerate(levels[1:], start=1):
            for hop, finer in enumerate(reversed(levels[:index])):
                x = self._refine(x, f"scale_heads_{index}_{2 * hop}", train)
                x = ops.resize(x, finer.shape[1:3])
            total += x
        return self._classify(total, train)
