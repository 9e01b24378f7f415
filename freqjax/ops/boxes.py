"""Boxes as (x0, y0, x1, y1), with width x1 - x0: overlap, clipping and R-CNN's offsets."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from freqjax.ops.maps import widen, with_rank

_MAX_LOG_GROWTH = math.log(1000 / 16)


def box_iou(first: jax.Array, second: jax.Array) -> jax.Array:
    """[..., M, 4] and [..., N, 4] -> intersection over union [..., M, N]; 0 if both are empty."""
    first, second = with_rank(first, second), with_rank(second, first)
    ax0, ay0, ax1, ay1 = (side[..., :, None] for side in jnp.unstack(widen(first), axis=-1))
    bx0, by0, bx1, by1 = (side[..., None, :] for side in jnp.unstack(widen(second), axis=-1))
    width = jnp.maximum(jnp.minimum(ax1, bx1) - jnp.maximum(ax0, bx0), 0)
    height = jnp.maximum(jnp.minimum(ay1, by1) - jnp.maximum(ay0, by0), 0)
    shared = width * height
    union = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared
    return shared / jnp.where(shared > 0, union, 1)


def clip_boxes(boxes: jax.Array, extent: jax.Array) -> jax.Array:
    """Cuts boxes [..., 4] to an image whose (height, width) is `extent` [2]."""
    return jnp.clip(boxes, 0, with_rank(jnp.tile(extent[::-1], 2).astype(boxes.dtype), boxes))


def has_area(boxes: jax.Array) -> jax.Array:
    """[..., 4] -> [...]: false for an empty box, and for one that holds NaN."""
    return (boxes[..., 2] > boxes[..., 0]) & (boxes[..., 3] > boxes[..., 1])


def _centres_and_sizes(boxes: jax.Array) -> tuple[jax.Array, jax.Array]:
    sizes = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + sizes / 2, sizes


def encode_boxes(boxes: jax.Array, references: jax.Array, weights: Sequence[float]) -> jax.Array:
    """The weighted (dx, dy, log dw, log dh) [..., 4] that take `references` to `boxes`.

    A pair with an empty box, such as padding, gives zeros.
    """
    boxes, references = jnp.broadcast_arrays(boxes, references)
    usable = (has_area(boxes) & has_area(references))[..., None]
    unit = jnp.array([0, 0, 1, 1], jnp.float32)
    centres, sizes = _centres_and_sizes(jnp.where(usable, boxes, unit))
    origins, scales = _centres_and_sizes(jnp.where(usable, references, unit))
    deltas = jnp.concatenate([(centres - origins) / scales, jnp.log(sizes / scales)], axis=-1)
    return deltas * with_rank(jnp.asarray(weights, deltas.dtype), deltas)


def decode_boxes(deltas: jax.Array, references: jax.Array, weights: Sequence[float]) -> jax.Array:
    """The inverse of `encode_boxes`. A side grows at most 1000/16 times."""
    deltas = widen(deltas) / with_rank(jnp.asarray(weights, jnp.float32), deltas)
    deltas, references = jnp.broadcast_arrays(deltas, references)
    origins, scales = _centres_and_sizes(references)
    centres = origins + deltas[..., :2] * scales
    halves = jnp.exp(jnp.minimum(deltas[..., 2:], _MAX_LOG_GROWTH)) * scales / 2
    return jnp.concatenate([centres - halves, centres + halves], axis=-1)
