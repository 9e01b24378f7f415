"""Control over what XLA fuses, and over how much work a platform takes at once."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.lax import platform_dependent as _on_the_real_platform

Result = TypeVar("Result")


def sized_by_platform(
    function: Callable[..., Result], sizes: Mapping[str, Any], *arrays: Any
) -> Result:
    """`function(size, *arrays)`, with the size that `sizes` has for "cpu" or as its "default".

    A CPU is fastest on pieces that fit its cache. An accelerator pays for each pass of a loop.
    """
    branches = {key: functools.partial(function, size) for key, size in sizes.items()}
    return jax.lax.platform_dependent(*arrays, **branches)


def isolated(function: Callable[..., Result]) -> Callable[..., Result]:
    """On the CPU, makes `function` read finished arrays and write finished arrays.

    A loop that reads each input many times is slow if XLA fuses the input's producer into it, or
    fuses it into another such loop. The compilers for accelerators weigh that cost themselves.
    Keyword-only arguments are static.
    """
    static = inspect.getfullargspec(function).kwonlyargs
    barrier = jax.lax.optimization_barrier

    @functools.partial(jax.jit, static_argnames=static)
    @functools.wraps(function)
    def call(*arrays: jax.Array, **options: object) -> Result:
        run = jax.jit(functools.partial(function, **options))

        def never(*arrays: jax.Array) -> Result:
            return jax.tree.map(jnp.zeros_like, run(*arrays))

        return jax.lax.platform_dependent(
            *arrays,
            # The CPU compiler of jax 0.10 drops barriers before it fuses, but keeps this branch.
            cpu=lambda *arrays: jax.lax.cond(barrier(True), run, never, *arrays),
            default=run,
        )

    return call


def computed_once(function: Callable[..., Result]) -> Callable[..., Result]:
    """Gives every reader the same bits. Fused into each, `function` might round differently."""
    return isolated(lambda *arrays: jax.lax.optimization_barrier(function(*arrays)))


def widening_einsum(
    subscripts: str, left: jax.Array, right: jax.Array, precision: str | None = None
) -> jax.Array:
    """The product of narrow factors in float32 or wider, which the CPU lacks for some shapes.

    The CPU widens the factors first, also when a test gives it another platform's formulations.
    """
    wide = jnp.result_type(left, right, jnp.float32)
    product = functools.partial(
        jnp.einsum, subscripts, precision=precision, preferred_element_type=wide
    )
    if left.dtype == right.dtype == wide:
        return product(left, right)
    return _on_the_real_platform(
        left, right, cpu=lambda *pair: product(*(x.astype(wide) for x in pair)), default=product
    )


@jax.vmap
def take_rows(rows: jax.Array, index: jax.Array) -> jax.Array:
    """[B, N, C] at indices [B, ...] that are known to be valid -> [B, ..., C].

    With the batch as the gather's own axis, a sharded batch stays local and nothing is transposed.
    """
    return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def sum_channels(terms: jax.Array, wanted: jax.Array) -> jax.Array:
    """Sums [..., C] over its last axis in the loop that computes it; 0 where not `wanted` [...].

    XLA's CPU backend hands a plain sum to a library, which has every term written to memory first,
    and it leaves several sums in one loop scalar. One sum beside a boolean is fused and vectorised.
    """

    def beside_a_boolean(terms: jax.Array, wanted: jax.Array) -> jax.Array:
        total, wanted = jax.lax.reduce(
            (terms, jnp.broadcast_to(wanted[..., None], terms.shape)),
            (jnp.zeros((), terms.dtype), True),
            lambda left, right: (left[0] + right[0], left[1] & right[1]),
            (terms.ndim - 1,),
        )
        return jnp.where(wanted, total, 0)

    return jax.lax.platform_dependent(
        terms,
        wanted,
        cpu=beside_a_boolean,
        default=lambda terms, wanted: jnp.where(wanted, terms.sum(axis=-1), 0),
    )
