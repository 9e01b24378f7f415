"""The dense layers at either end of an RoI head."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from flax.typing import Dtype

from freqjax.ops.maps import widen

lecun_uniform = nn.initializers.lecun_uniform()


def flat_dense(features: int, **options: Any) -> nn.DenseGeneral:
    """Reads a whole map [..., H, W, C]. Its kernel is [H, W, C, features]."""
    return nn.DenseGeneral(features, axis=(-3, -2, -1), kernel_init=lecun_uniform, **options)


def exact_dense(
    features: int, deviation: float, param_dtype: Dtype, name: str
) -> Callable[[jax.Array], jax.Array]:
    """An output layer in float32 at full precision, whose kernel starts with this `deviation`."""
    layer = nn.Dense(
        features,
        precision="highest",
        kernel_init=nn.initializers.normal(deviation),
        param_dtype=param_dtype,
        name=name,
    )
    return lambda x: layer(widen(x))
