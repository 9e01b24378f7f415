"""Mask R-CNN's losses, over padded samples. Each normaliser spans the whole batch."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from freqjax.errors import check_choice
from freqjax.ops.maps import widen

_DISTANCES = {
    "l1": jnp.abs,
    "l2": jnp.square,
    "smooth_l1": lambda x: jnp.where(jnp.abs(x) < 1, x**2 / 2, jnp.abs(x) - 0.5),
}


def mask_rcnn(
    samples: Mapping[str, Mapping[str, jax.Array]],
    *,
    dct_weight: float = 0.007,
    distance: str = "l1",
) -> dict[str, jax.Array]:
    """The five terms to sum, from what `MaskRCNN.sample` gives. The weight suits K = 128."""
    terms = {}
    terms["rpn_objectness"], terms["rpn_box"] = rpn(**samples["rpn"])
    terms["class"], terms["box"] = box_head(**samples["box_head"])
    if "grid_mask" in samples:
        return terms | {"mask": grid_mask(**samples["grid_mask"])}
    return terms | {"mask": dct_weight * dct_mask(**samples["dct_mask"], distance=distance)}


def _total(values: jax.Array, counted: jax.Array) -> jax.Array:
    """The sum of `values` [..., *rest] where `counted` [...]."""
    return jnp.where(jnp.expand_dims(counted, range(counted.ndim, values.ndim)), values, 0).sum()


def _count(valid: jax.Array) -> jax.Array:
    return jnp.maximum(valid.sum(), 1)


def _binary_cross_entropy(logits: jax.Array, truth: jax.Array) -> jax.Array:
    return jax.nn.softplus(jnp.where(truth, -widen(logits), widen(logits)))


def rpn(
    logits: jax.Array,
    deltas: jax.Array,
    target_deltas: jax.Array,
    positive: jax.Array,
    valid: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Objectness and L1 box losses of anchors [..., S], each divided by the number of slots."""
    objectness = _total(_binary_cross_entropy(logits, positive), valid)
    return objectness / valid.size, _total(jnp.abs(deltas - target_deltas), positive) / valid.size


def box_head(
    logits: jax.Array,
    deltas: jax.Array,
    classes: jax.Array,
    target_deltas: jax.Array,
    valid: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Cross-entropy, and L1 on the foreground's own class, each divided by the valid RoIs.

    `logits` is [..., K + 1], `deltas` [..., K, 4] and `target_deltas` [..., 4]. In `classes` [...],
    K is the background, and a value outside 0 to K gives NaN.
    """
    chosen = jax.nn.one_hot(classes, logits.shape[-1], dtype=bool)
    # XLA would turn a sum over the chosen class into a gather, which collects a sharded batch.
    own = jnp.where(chosen, widen(logits), -jnp.inf).max(axis=-1)
    losses = jnp.where(chosen.any(axis=-1), jax.nn.logsumexp(widen(logits), axis=-1) - own, jnp.nan)
    errors = jnp.abs(deltas - target_deltas[..., None, :])
    box = _total(errors, chosen[..., :-1] & valid[..., None])
    return _total(losses, valid) / _count(valid), box / _count(valid)


def dct_mask(
    predicted: jax.Array, targets: jax.Array, valid: jax.Array, *, distance: str = "l1"
) -> jax.Array:
    """The distance between DCT vectors [..., N], summed over N and averaged over `valid` [...].

    `distance` is "l1", "l2" or "smooth_l1".
    """
    check_choice("distance", distance, _DISTANCES)
    return _total(_DISTANCES[distance](widen(predicted) - targets), valid) / _count(valid)


def grid_mask(predicted: jax.Array, targets: jax.Array, valid: jax.Array) -> jax.Array:
    """The mean binary cross-entropy of logits [..., M, M] over `valid` [...]."""
    return _total(_binary_cross_entropy(predicted, targets).mean((-2, -1)), valid) / _count(valid)
