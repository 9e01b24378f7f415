"""A small trained correction to a frozen backbone's features."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax.layers.conv import Conv


class Adapter(nn.Module):
    """A residual bottleneck of 1x1, 3x3 and 1x1 convolutions, which starts as the identity.

    Attributes:
        features: Width of the bottleneck.
        dropout: The share of its inputs that training drops.
    """

    features: int = 128
    dropout: float = 0.3
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        """[B, H, W, C] -> the same shape. Training needs a "dropout" key."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        y = nn.Dropout(self.dropout, deterministic=not train)(x)
        y = nn.relu(nn.Dense(self.features, name="reduce", **types)(y))
        y = nn.relu(Conv(self.features, 3, name="conv", **types)(y))
        expand = nn.Dense(x.shape[-1], kernel_init=nn.initializers.zeros, name="expand", **types)
        return x + expand(y)
