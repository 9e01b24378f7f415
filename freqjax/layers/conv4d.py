"""4-D convolution as a layer."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from flax.typing import Dtype

from freqjax import ops
from freqjax.errors import InputError
from freqjax.ops.maps import with_rank


class Conv4D(nn.Module):
    """`ops.conv4d` with a kernel and a bias, both starting uniform within 1 / sqrt(fan-in).

    Attributes:
        features: Output channels.
        kernel_size: Odd sides over (Hs, Ws, Ht, Wt), or one for all four.
        identity: If not 0, each output starts as this times the mean of the inputs at its own
            position, plus a tenth of the usual noise, with no bias.
    """

    features: int
    kernel_size: int | Sequence[int]
    use_bias: bool = True
    identity: float = 0.0
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    def __call__(self, volume: jax.Array) -> jax.Array:
        """[..., Hs, Ws, Ht, Wt, C] -> [..., Hs, Ws, Ht, Wt, features]."""
        return convolve(volume, *self.weights(volume.shape[-1]), self.dtype)

    @nn.compact
    def weights(self, channels: int) -> tuple[jax.Array, jax.Array]:
        """The kernel [k1, k2, k3, k4, channels, features] and the bias, which may be zeros."""
        size = self.kernel_size
        sides = (size,) * 4 if isinstance(size, int) else tuple(size)
        if len(sides) != 4 or any(side < 1 or side % 2 == 0 for side in sides):
            raise InputError(f"kernel_size must be one odd size or four, got {size}.")
        bound = 1 / math.sqrt(channels * math.prod(sides))

        def init(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            # Drawn flat, which compiles ten times as fast as in six axes.
            flat = jax.random.uniform(key, (math.prod(shape),), self.param_dtype, -bound, bound)
            values = flat.reshape(shape)
            if not self.identity:
                return values
            if len(shape) == 1:
                return jnp.zeros_like(values)
            centre = tuple(side // 2 for side in sides)
            return (values / 10).at[centre].add(self.identity / channels)

        kernel = self.param("kernel", init, (*sides, channels, self.features))
        if not self.use_bias:
            return kernel, jnp.zeros(self.features, kernel.dtype)
        return kernel, self.param("bias", init, (self.features,))


def convolve(
    volume: jax.Array, kernel: jax.Array, bias: jax.Array, dtype: Dtype | None
) -> jax.Array:
    """The layer's arithmetic, in `dtype` or by default in the widest of its arguments' types."""
    volume, kernel, bias = promote_dtype(volume, kernel, bias, dtype=dtype)
    return ops.conv4d(volume, kernel) + with_rank(bias, volume)
