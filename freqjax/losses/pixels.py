"""Losses on a class label for each pixel.

A label that is neither a class nor `ignore_label` makes the loss NaN, since a compiled function
cannot raise.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from freqjax.errors import InputError
from freqjax.ops.maps import widen


def cross_entropy(
    logits: jax.Array,
    labels: jax.Array,
    *,
    ignore_label: int = 255,
    class_weights: ArrayLike | Sequence[float] | None = None,
) -> jax.Array:
    """Softmax cross-entropy, averaged over all pixels.

    As in mmsegmentation, ignored pixels add zero but count in the mean, and weights do not change
    the divisor.

    Args:
        logits: [..., K].
        labels: Integers [...].
        ignore_label: The label of pixels to leave out.
        class_weights: A factor [K] for the pixels of each class.
    """
    targets, poison = _one_hot(logits, labels, ignore_label)
    weights = jnp.ones(logits.shape[-1]) if class_weights is None else jnp.asarray(class_weights)
    if weights.shape != logits.shape[-1:]:
        raise InputError(f"class_weights must be [{logits.shape[-1]}], got {list(weights.shape)}.")
    terms = jnp.where(targets, weights * jax.nn.log_softmax(widen(logits)), 0)
    return poison - terms.sum() / labels.size


def dice(
    logits: jax.Array, labels: jax.Array, *, ignore_label: int = 255, smooth: float = 1.0
) -> jax.Array:
    """One minus the soft Dice score, pooled over the batch and averaged over the classes in it.

    For probabilities p and one-hot targets t, a class scores
    (2 sum(p t) + smooth) / (sum(p) + sum(t) + smooth).

    Args:
        logits: [..., K].
        labels: Integers [...].
        ignore_label: The label of pixels to leave out.
        smooth: Steadies the score of small classes.
    """
    targets, poison = _one_hot(logits, labels, ignore_label)
    counted = labels.astype(jnp.int32)[..., None] != ignore_label
    probabilities = jnp.where(counted, jax.nn.softmax(widen(logits)), 0)
    pixels = tuple(range(labels.ndim))
    overlap = jnp.where(targets, probabilities, 0).sum(pixels)
    area = targets.sum(pixels, dtype=probabilities.dtype)
    present = area > 0
    score = (2 * overlap + smooth) / jnp.where(
        present, probabilities.sum(pixels) + area + smooth, 1
    )
    return poison + jnp.where(present, 1 - score, 0).sum() / jnp.maximum(present.sum(), 1)


def _one_hot(logits: jax.Array, labels: jax.Array, ignore: int) -> tuple[jax.Array, jax.Array]:
    """Boolean targets [..., K], and a scalar that is NaN if a label is out of range, else 0."""
    if labels.shape != logits.shape[:-1] or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(
            f"labels must be integers {list(logits.shape[:-1])}, got {labels.dtype}"
            f"{list(labels.shape)}; bring logits to the labels' size with ops.resize."
        )
    labels = labels.astype(jnp.int32)
    counted = labels != ignore
    stray = counted & ((labels < 0) | (labels >= logits.shape[-1]))
    targets = jnp.where(counted, labels, -1)[..., None] == jnp.arange(logits.shape[-1])
    return targets, jnp.where(stray.any(), jnp.nan, 0.0)
