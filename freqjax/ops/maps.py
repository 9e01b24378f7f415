"""Conventions that every op on feature maps shares."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from freqjax.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def as_batch(x: jax.Array, name: str) -> jax.Array:
    """Checks a floating map [..., H, W, C] and merges its leading axes: [B, H, W, C]."""
    if x.ndim < 3 or not jnp.issubdtype(x.dtype, jnp.floating):
        raise InputError(
            f"{name} must be a floating array [..., H, W, C], got {x.dtype}{list(x.shape)}."
        )
    return x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])


def on_any_mesh(op: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Lets an op run under explicit sharding, the default of `jax.make_mesh`.

    Those rules reject some reshapes and gradients, so the compiler shards the op's inside,
    and the result is sharded as its first argument is.
    """
    first = next(iter(inspect.signature(op).parameters))

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Result:
        sharding = jax.typeof(args[0] if args else kwargs[first]).sharding
        if not sharding.mesh.explicit_axes:
            return op(*args, **kwargs)
        spec = list(sharding.spec)
        while spec and spec[-1] is None:  # A result may have fewer axes.
            spec.pop()
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            return jax.sharding.auto_axes(
                lambda args, arrays: op(*args, **kwargs | arrays),
                out_sharding=jax.sharding.PartitionSpec(*spec),
            )(args, {key: value for key, value in kwargs.items() if hasattr(value, "shape")})

    return call


class Window(NamedTuple):
    """A centred square, `size` cells a side, read by all of a cell's `scale` x `scale` pixels."""

    size: int
    dilation: int = 1
    scale: int = 1

    @property
    def reach(self) -> int:
        """From its centre to its edge, in cells."""
        return self.size // 2 * self.dilation

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """The (dy, dx) of each position, row by row."""
        steps = range(-self.reach, self.reach + 1, self.dilation)
        return [(dy, dx) for dy in steps for dx in steps]


def with_rank(values: ArrayLike, like: jax.Array) -> jax.Array:
    """Gives `values` leading axes of length 1, until it has as many axes as `like`.

    That keeps broadcasting explicit, as `jax_numpy_rank_promotion="raise"` demands.
    """
    return jnp.expand_dims(values, range(like.ndim - jnp.ndim(values)))


def widen(x: jax.Array) -> jax.Array:
    """Casts to float32 unless `x` is wider already."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def unit_length(features: jax.Array) -> jax.Array:
    """Divides [..., C] by sqrt(sum of squares + 1e-6)."""
    wide = widen(features)
    return (wide * jax.lax.rsqrt((wide**2).sum(-1, keepdims=True) + 1e-6)).astype(features.dtype)
