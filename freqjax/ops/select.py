"""The largest few of many scores, and random samples, with static shapes."""

import functools

import jax
import jax.numpy as jnp


@functools.partial(jax.jit, static_argnums=2)
def top_indices(scores: jax.Array, valid: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` highest of the valid `scores` [N], best first, ties by index. NaN is not valid.

    `lax.top_k` gathers a sharded batch onto every device, and sorting all of an image's anchors is
    slow. So the cut-off is found bit by bit, by counting, and only what passes it is sorted.

    Returns:
        int32 indices [count], 0 where there are too few scores, and which of them are valid.
    """
    keys = _ordered_bits(scores, valid)
    keys = jnp.pad(keys, (0, max(count - len(keys), 0)))
    indices = jnp.arange(count, dtype=jnp.int32)
    if len(keys) > count:

        def try_bit(position: jax.Array, cut: jax.Array) -> jax.Array:
            higher = cut | (jnp.uint32(2**31) >> position.astype(jnp.uint32))
            return jnp.where(jnp.count_nonzero(keys >= higher) >= count, higher, cut)

        cut = jax.lax.fori_loop(0, 32, try_bit, 0 * keys[0])
        # Numbering all that are above the cut before those that tie with it drops the last ties.
        passed = jnp.cumsum(jnp.concatenate([keys > cut, keys == cut]), dtype=jnp.int32)
        indices = jnp.searchsorted(passed, indices + 1).astype(jnp.int32) % len(keys)
    inverted, indices = jax.lax.sort((~keys[indices], indices), num_keys=1)
    found = ~inverted > 0
    return jnp.where(found, indices, 0), found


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
