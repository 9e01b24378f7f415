"""The largest few of many scores, and random samples, with static shapes."""

import functools
import math

import jax
import jax.numpy as jnp


@functools.partial(jax.jit, static_argnums=2)
def top_indices(scores: jax.Array, valid: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` highest of the valid `scores` [N], best first, ties by index. NaN is not valid.

    `lax.top_k` gathers a sharded batch onto every device, and sorting all of an image's anchors is
    slow. So the scores are cut into groups, and only the groups with the highest maxima are sorted.

    Returns:
        int32 indices [count], 0 where there are too few scores, and which of them are valid.
    """
    keys = _ordered_bits(scores, valid)
    keys, indices = _highest(jnp.pad(keys, (0, max(count - len(keys), 0))), count)
    return jnp.where(keys > 0, indices, 0), keys > 0


def _highest(keys: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` highest of the uint32 `keys` [N], and their indices. Ties go by index."""
    indices = jnp.arange(len(keys), dtype=jnp.int32)
    width = math.isqrt(len(keys) // max(count, 1))  # Makes the two sorts equally long.
    if width > 2:
        groups = jnp.pad(keys, (0, -len(keys) % width)).reshape(-1, width)
        _, best = _sorted(groups.max(axis=1), indices[: len(groups)], count)
        keys, indices = (
            groups[best].ravel(),
            (best[:, None] * width + indices[None, :width]).ravel(),
        )
    return _sorted(keys, indices, count)


def _sorted(keys: jax.Array, indices: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    inverted, indices = jax.lax.sort((~keys, indices), num_keys=2, is_stable=False)
    return ~inverted[:count], indices[:count]


def _ordered_bits(scores: jax.Array, valid: jax.Array) -> jax.Array:
    """uint32 keys in the order of the float32 scores. Only an invalid score has the key 0."""
    scores = scores.astype(jnp.float32)
    bits = jax.lax.bitcast_convert_type(scores, jnp.uint32)
    keys = jnp.where(scores < 0, ~bits, bits | jnp.uint32(2**31))
    return jnp.where(valid & ~jnp.isnan(scores), keys, 0)


@functools.partial(jax.jit, static_argnums=(3, 4))
def sample_balanced(
    key: jax.Array, positive: jax.Array, negative: jax.Array, count: int, most_positive: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Draws up to `most_positive` of the `positive` [N], then fills `count` slots from `negative`.

    Returns:
        Indices [count] with the positives first, which slots are positive, and which are filled.
    """
    priorities = jax.random.uniform(key, positive.shape)
    indices, found = jax.vmap(top_indices, (None, 0, None))(
        priorities, jnp.stack([positive, negative]), count
    )
    slots = jnp.arange(count)
    is_positive = found[0] & (slots < most_positive)
    later = jnp.maximum(slots - is_positive.sum(), 0)
    chosen = jnp.where(is_positive, indices[0], indices[1, later])
    return chosen, is_positive, is_positive | found[1, later]
