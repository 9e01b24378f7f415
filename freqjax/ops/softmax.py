"""What a softmax loss needs of each pixel, computed without storing an array of the logits' size.

`targets` are one-hot booleans of the logits' shape, and the classes lie along `axis`.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.ops.resized_sums import keep

Pair = tuple[jax.Array, jax.Array]


def at_target(values: jax.Array, targets: jax.Array, axis: int) -> jax.Array:
    """Each pixel's value at its class. A sum would become a gather that collects the batch."""
    return jnp.where(targets, values, -jnp.inf).max(axis, keepdims=True)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def total_and_own(logits: jax.Array, targets: jax.Array, axis: int) -> Pair:
    """Each pixel's log-sum-exp, and the logit of its own class. Both keep `axis`."""

    def in_passes(logits: jax.Array, targets: jax.Array) -> Pair:
        return jax.nn.logsumexp(logits, axis, keepdims=True), at_target(logits, targets, axis)

    def in_one_pass(logits: jax.Array, targets: jax.Array) -> Pair:
        """With a single reader, XLA fuses whatever makes the logits into this sum."""
        lowest = jnp.finfo(logits.dtype).min  # The difference of two -inf would be NaN.
        highest, powers, own = jax.lax.reduce(
            (
                jnp.maximum(logits, lowest),
                jnp.ones_like(logits),
                jnp.where(targets, logits, -jnp.inf),
            ),
            tuple(np.array([lowest, 0, -np.inf], logits.dtype)),
            _merge,
            (axis % logits.ndim,),
        )
        return jnp.expand_dims(highest + jnp.log(powers), axis), jnp.expand_dims(own, axis)

    return jax.lax.platform_dependent(logits, targets, cpu=in_passes, default=in_one_pass)


def _merge(left: Sequence[jax.Array], right: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """Of two sets of logits: the highest, the sum of exp(logit - highest), and the target's."""
    decay = jnp.exp(-abs(left[0] - right[0]))
    powers = jnp.where(left[0] >= right[0], left[1] + decay * right[1], right[1] + decay * left[1])
    return jnp.maximum(left[0], right[0]), powers, jnp.maximum(left[2], right[2])


@total_and_own.defjvp
def _jvp(axis: int, primals: Pair, tangents: Pair) -> tuple[Pair, Pair]:
    (logits, targets), tangent = primals, tangents[0]
    total, own = map(keep, total_and_own(logits, targets, axis))
    return (total, own), (
        (jnp.exp(logits - total) * tangent).sum(axis, keepdims=True),
        jnp.where(targets, tangent, 0).sum(axis, keepdims=True),
    )
