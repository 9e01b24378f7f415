"""Losses on a class label for each pixel.

A label that is neither a class nor `ignore_label` makes the loss NaN, since a compiled function
cannot raise.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from freqjax.errors import InputError
from freqjax.ops.maps import widen
from freqjax.ops.resized_sums import keep, sum_over_resized
from freqjax.ops.softmax import at_label, one_hot, total_and_own

Weights = ArrayLike | Sequence[float] | None


class _Sums(NamedTuple):
    """Over the pixels that count.

    Attributes:
        weighted_loss: A scalar: -log p of each pixel's own class, times that class's weight
            and the focal factor.
        overlap: [K], p at the class's own pixels.
        mass: [K], p at all.
        area: [K], the number of the class's pixels.
        strays: A scalar: how many labels are out of range.
    """

    weighted_loss: jax.Array
    overlap: jax.Array
    mass: jax.Array
    area: jax.Array
    strays: jax.Array

    def cross_entropy(self, pixels: int) -> jax.Array:
        return self._poison() + self.weighted_loss / pixels

    def dice(self, smooth: float) -> jax.Array:
        present = self.area > 0
        score = (2 * self.overlap + smooth) / jnp.where(present, self.mass + self.area + smooth, 1)
        lost = jnp.where(present, 1 - score, 0).sum()
        return self._poison() + lost / jnp.maximum(present.sum(), 1)

    def _poison(self) -> jax.Array:
        return jnp.where(self.strays > 0, jnp.nan, 0.0)


def _sum_up(
    logits: jax.Array,
    labels: jax.Array,
    axis: int,
    *,
    ignore_label: int,
    weights: Weights = None,
    focal_gamma: float = 0.0,
) -> _Sums:
    """The classes lie along `axis` of `logits`, which `labels` lacks."""
    logits, count = widen(logits), logits.shape[axis]
    weights = jnp.ones(count) if weights is None else jnp.asarray(weights, logits.dtype)
    if weights.shape != (count,):
        raise InputError(f"class_weights must be [{count}], got {list(weights.shape)}.")
    if not 0 <= focal_gamma < math.inf:
        raise InputError(f"focal_gamma must be finite and at least 0, got {focal_gamma}.")
    others = tuple(n for n in range(logits.ndim) if n != axis % logits.ndim)
    labels = jnp.expand_dims(labels.astype(jnp.int32), axis)
    counted = labels != ignore_label
    targets = one_hot(jnp.where(counted, labels, -1), count, axis)
    is_class = counted & (labels >= 0) & (labels < count)
    total, own = total_and_own(logits, labels, axis)
    losses = jnp.where(is_class, total - own, 0)
    factors = jnp.where(is_class, at_label(jnp.expand_dims(weights, others), labels, axis), 0)
    return _Sums(
        (keep(factors) * _focal(losses, focal_gamma)).sum(),
        jnp.where(targets, jnp.exp(-losses), 0).sum(others),
        jnp.where(counted, jnp.exp(logits - total), 0).sum(others),
        targets.sum(others, dtype=total.dtype),
        (counted & ~is_class).sum(dtype=total.dtype),
    )


def _focal(losses: jax.Array, gamma: float) -> jax.Array:
    """Multiplies each -log p by (1 - p)**gamma."""
    if gamma == 0:
        return losses
    # Without the floor, a power below 1 would have an infinite slope at p = 1.
    return losses * jnp.maximum(-jnp.expm1(-losses), jnp.finfo(losses.dtype).eps) ** gamma


def _check(labels: jax.Array, shape: tuple[int, ...]) -> None:
    if labels.shape != shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(
            f"labels must be integers {list(shape)}, got {labels.dtype}{list(labels.shape)}; "
            "bring logits to the labels' size with ops.resize, or use losses.segmentation."
        )


def cross_entropy(
    logits: jax.Array,
    labels: jax.Array,
    *,
    ignore_label: int = 255,
    class_weights: Weights = None,
    focal_gamma: float = 0.0,
) -> jax.Array:
    """Softmax cross-entropy, averaged over all pixels.

    As in mmsegmentation, ignored pixels add zero but count in the mean, and weights do not change
    the divisor.

    Args:
        logits: [..., K].
        labels: Integers [...].
        ignore_label: The label of pixels to leave out.
        class_weights: A factor [K] for the pixels of each class.
        focal_gamma: Above 0, gives the focal loss (Lin et al., ICCV 2017): each pixel's term is
            multiplied by (1 - p)**focal_gamma, where p is its class's probability. It is static.
    """
    _check(labels, logits.shape[:-1])
    sums = _sum_up(
        logits,
        labels,
        -1,
        ignore_label=ignore_label,
        weights=class_weights,
        focal_gamma=focal_gamma,
    )
    return sums.cross_entropy(labels.size)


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
    _check(labels, logits.shape[:-1])
    return _sum_up(logits, labels, -1, ignore_label=ignore_label).dice(smooth)


def segmentation(
    logits: jax.Array,
    labels: jax.Array,
    *,
    ignore_label: int = 255,
    class_weights: Weights = None,
    focal_gamma: float = 0.0,
    smooth: float = 1.0,
) -> tuple[jax.Array, jax.Array]:
    """`cross_entropy` and `dice` of logits [B, h, w, K] resized bilinearly to labels [B, H, W].

    It is faster than `ops.resize` and those two. Under `jax.jit`, an unused result costs nothing.
    `class_weights` and `focal_gamma` change only the cross-entropy.
    """
    if logits.ndim != 4 or labels.ndim != 3:
        raise InputError(
            f"logits must be [B, h, w, K] and labels [B, H, W]; got {list(logits.shape)} and "
            f"{list(labels.shape)}."
        )
    _check(labels, (len(logits), *labels.shape[1:]))
    sum_up = functools.partial(
        _sum_up, ignore_label=ignore_label, weights=class_weights, focal_gamma=focal_gamma
    )
    sums = sum_over_resized(sum_up, widen(logits), labels.astype(jnp.int32), fill=ignore_label)
    return sums.cross_entropy(labels.size), sums.dice(smooth)
