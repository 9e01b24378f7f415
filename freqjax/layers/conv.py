"""Convolutions with PyTorch's padding, alone or several in one pass."""

import itertools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from flax.typing import Dtype, Initializer

from freqjax import ops
from freqjax.ops.maps import with_rank

he_normal = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
xavier_uniform = nn.initializers.xavier_uniform()


class Conv(nn.Module):
    """A convolution padded by dilation * (size // 2), with the parameters of `nn.Conv`.

    At stride 2 that padding differs from XLA's "SAME".
    """

    features: int
    size: int | tuple[int, int]
    stride: int = 1
    dilation: int = 1
    use_bias: bool = True
    kernel_init: Initializer = xavier_uniform
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    groups: int = 1

    def __call__(self, x: jax.Array) -> jax.Array:
        """[B, H, W, C] -> [B, ceil(H / stride), ceil(W / stride), features]."""
        return apply_together([self], x)[0]

    @nn.compact
    def weights(self, channels: int) -> tuple[jax.Array, jax.Array | None]:
        """The kernel [height, width, channels / groups, features] and the bias."""
        sides = (self.size, self.size) if isinstance(self.size, int) else self.size
        shape = (*sides, channels // self.groups, self.features)
        kernel = self.param("kernel", self.kernel_init, shape, self.param_dtype)
        if not self.use_bias:
            return kernel, None
        return kernel, self.param("bias", nn.initializers.zeros, shape[-1:], self.param_dtype)


def apply_together(convs: Sequence[Conv], x: jax.Array) -> list[jax.Array]:
    """Applies dense convolutions that differ only in `features` as one, which reads `x` once."""
    first = convs[0]
    kernels, biases = zip(*(conv.weights(x.shape[-1]) for conv in convs), strict=True)
    bias = jnp.concatenate(biases) if first.use_bias else None
    x, kernel, bias = promote_dtype(x, jnp.concatenate(kernels, axis=-1), bias, dtype=first.dtype)
    y = ops.conv2d(x, kernel, stride=first.stride, dilation=first.dilation, groups=first.groups)
    if bias is not None:
        y += with_rank(bias, y)
    return jnp.split(y, list(itertools.accumulate(conv.features for conv in convs[:-1])), axis=-1)
