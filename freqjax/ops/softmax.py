"""What a softmax loss needs of each pixel, computed without storing an array of the logits' size.

The classes lie along `axis`, where `labels` and the results have a length of 1.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.ops.maps import on_any_mesh
from freqjax.ops.resized_sums import keep
from freqjax.ops.xla import isolated

TwoArrays = tuple[jax.Array, jax.Array]


def one_hot(labels: jax.Array, count: int, axis: int) -> jax.Array:
    """Booleans with `count` classes along `axis`. A label outside them has none."""
    others = [n for n in range(labels.ndim) if n != axis % labels.ndim]
    return labels == jnp.expand_dims(jnp.arange(count), others)


def at_label(values: jax.Array, labels: jax.Array, axis: int) -> jax.Array:
    """Each pixel's value at its class; anything where its label is no class."""

    @on_any_mesh
    def by_gather(labels: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.take_along_axis(values, labels, axis, mode="clip")

    def by_maximum(labels: jax.Array, values: jax.Array) -> jax.Array:
        """XLA would turn a sum into a gather that collects a sharded batch."""
        targets = one_hot(labels, values.shape[axis], axis)
        return jnp.where(targets, values, -jnp.inf).max(axis, keepdims=True)

    return jax.lax.platform_dependent(labels, values, cpu=by_gather, default=by_maximum)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def total_and_own(logits: jax.Array, labels: jax.Array, axis: int) -> TwoArrays:
    """Each pixel's log-sum-exp, and the logit of its own class as `at_label` gives it."""

    def in_passes(logits: jax.Array, labels: jax.Array) -> TwoArrays:
        highest = logits.max(axis, keepdims=True)
        powers = jnp.exp(logits - highest).sum(axis, keepdims=True)
        return highest + jnp.log(powers), at_label(logits, labels, axis)

    def in_one_pass(logits: jax.Array, labels: jax.Array) -> TwoArrays:
        """With a single reader, XLA fuses whatever makes the logits into this sum."""
        lowest = jnp.finfo(logits.dtype).min  # The difference of two -inf would be NaN.
        own = jnp.where(one_hot(labels, logits.shape[axis], axis), logits, -jnp.inf)
        highest, powers, own = jax.lax.reduce(
            (jnp.maximum(logits, lowest), jnp.ones_like(logits), own),
            tuple(np.array([lowest, 0, -np.inf], logits.dtype)),
            _merge,
            (axis % logits.ndim,),
        )
        return jnp.expand_dims(highest + jnp.log(powers), axis), jnp.expand_dims(own, axis)

    return jax.lax.platform_dependent(logits, labels, cpu=in_passes, default=in_one_pass)


def _merge(left: Sequence[jax.Array], right: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """Of two sets of logits: the highest, the sum of exp(logit - highest), and the target's."""
    decay = jnp.exp(-abs(left[0] - right[0]))
    powers = jnp.where(left[0] >= right[0], left[1] + decay * right[1], right[1] + decay * left[1])
    return jnp.maximum(left[0], right[0]), powers, jnp.maximum(left[2], right[2])


@isolated
def _probabilities(logits: jax.Array, total: jax.Array) -> jax.Array:
    """A CPU computes these faster on their own than inside the gradient's loop."""
    return jnp.exp(logits - total)


@total_and_own.defjvp
def _jvp(axis: int, primals: TwoArrays, tangents: TwoArrays) -> tuple[TwoArrays, TwoArrays]:
    (logits, labels), tangent = primals, tangents[0]
    total, own = map(keep, total_and_own(logits, labels, axis))
    targets = one_hot(labels, logits.shape[axis], axis)
    return (total, own), (
        (_probabilities(logits, total) * tangent).sum(axis, keepdims=True),
        jnp.where(targets, tangent, 0).sum(axis, keepdims=True),
    )
