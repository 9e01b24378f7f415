"""Conventions that every op on feature maps shares."""

import math

import jax
import jax.numpy as jnp

from freqjax.errors import InputError


def as_batch(x: jax.Array, name: str) -> jax.Array:
    """Checks a floating map [..., H, W, C] and merges its leading axes: [B, H, W, C]."""
    if x.ndim < 3 or not jnp.issubdtype(x.dtype, jnp.floating):
        raise InputError(
            f"{name} must be a floating array [..., H, W, C], got {x.dtype}{list(x.shape)}."
        )
    return x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])


def widen(x: jax.Array) -> jax.Array:
    """Casts to float32 unless `x` is wider already."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))
