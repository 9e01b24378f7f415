"""Batch and group normalisation, as PyTorch computes them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype, Initializer

from freqjax.ops.maps import widen, with_rank

_EPSILON = 1e-5
_MOMENTUM = 0.9


class BatchNorm(nn.Module):
    """Has the variables of `nn.BatchNorm`, but its running variance tracks the unbiased estimate.

    Under `jax.jit`, statistics span the whole batch, however it is sharded.

    Attributes:
        frozen: Always use the running statistics, and give scale and bias no gradient.
    """

    frozen: bool = False
    scale_init: Initializer = nn.initializers.ones
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        """[B, H, W, C] -> the same shape and dtype, computed in float32."""
        shape = x.shape[-1:]
        scale = self.param("scale", self.scale_init, shape, self.param_dtype)
        bias = self.param("bias", nn.initializers.zeros, shape, self.param_dtype)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)
        mean, variance = running_mean.value, running_var.value
        wide = widen(x)
        if self.frozen:
            scale, bias = jax.lax.stop_gradient((scale, bias))
        elif train:
            mean = wide.mean(axis=(0, 1, 2))
            variance = jnp.maximum(jnp.mean(wide**2, axis=(0, 1, 2)) - mean**2, 0)
            if not self.is_initializing():
                count = x.size // x.shape[-1]
                unbiased = variance * (count / max(count - 1, 1))
                running_mean.value = _MOMENTUM * running_mean.value + (1 - _MOMENTUM) * mean
                running_var.value = _MOMENTUM * running_var.value + (1 - _MOMENTUM) * unbiased
        # With a constant centre, the backward pass needs only two sums over the map, in one sweep.
        factor, centre = scale * jax.lax.rsqrt(variance + _EPSILON), jax.lax.stop_gradient(mean)
        shift = bias - (mean - centre) * factor
        centre, factor, shift = (with_rank(vector, x) for vector in (centre, factor, shift))
        return ((wide - centre) * factor + shift).astype(x.dtype)


class GroupNorm(nn.Module):
    """Has the parameters of `nn.GroupNorm`, but passes over the map only to sum and to scale it."""

    groups: int
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """[B, H, W, C] -> the same shape and dtype, computed in float32."""
        batch, _, _, channels = x.shape
        scale = self.param("scale", nn.initializers.ones, (channels,), self.param_dtype)
        bias = self.param("bias", nn.initializers.zeros, (channels,), self.param_dtype)
        depth, wide = channels // self.groups, widen(x)

        def average(values: jax.Array) -> jax.Array:
            grouped = values.mean(axis=(1, 2)).reshape(batch, 1, 1, self.groups, depth)
            return jax.lax.collapse(jnp.broadcast_to(grouped.mean(-1)[..., None], grouped.shape), 3)

        mean, scale, bias = average(wide), with_rank(scale, x), with_rank(bias, x)
        factor = scale * jax.lax.rsqrt(jnp.maximum(average(wide**2) - mean**2, 0) + _EPSILON)
        return (wide * factor + (bias - mean * factor)).astype(x.dtype)
