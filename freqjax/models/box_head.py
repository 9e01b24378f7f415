"""Fast R-CNN's box head: what it trains on, and how its outputs become detections."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.layers.dense import exact_dense, flat_dense, lecun_uniform
from freqjax.ops.box_matching import match_boxes
from freqjax.ops.boxes import clip_boxes, decode_boxes, has_area
from freqjax.ops.select import sample_balanced, top_indices

BOX_WEIGHTS = (10, 10, 5, 5)
_FOREGROUND_FROM = 0.5


class BoxHead(nn.Module):
    """Two dense layers of width `features`, a classifier, and a box for each class."""

    num_classes: int
    features: int = 1024
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, roi_features: jax.Array) -> tuple[jax.Array, jax.Array]:
        """[..., P, P, C] -> logits [..., K + 1], background last, and deltas [..., K, 4]."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        x = nn.relu(flat_dense(self.features, name="fc1", **types)(roi_features))
        x = nn.relu(nn.Dense(self.features, kernel_init=lecun_uniform, name="fc2", **types)(x))
        logits = exact_dense(self.num_classes + 1, 0.01, self.param_dtype, "cls_score")(x)
        deltas = exact_dense(4 * self.num_classes, 0.001, self.param_dtype, "bbox_pred")(x)
        return logits, deltas.reshape(*x.shape[:-1], self.num_classes, 4)


class Samples(NamedTuple):
    """RoIs to train on, foreground first. All but `boxes` [..., S, 4] are [..., S].

    Attributes:
        boxes: Empty in spare slots.
        instance: The index of each one's ground truth.
        foreground: It overlaps that by half or more.
        valid: The slot is filled.
    """

    boxes: jax.Array
    instance: jax.Array
    foreground: jax.Array
    valid: jax.Array


def sample_rois(
    proposals: jax.Array,
    proposed: jax.Array,
    truth: jax.Array,
    valid: jax.Array,
    key: jax.Array,
    *,
    count: int,
    most_foreground: int,
) -> Samples:
    """Draws from one image's `proposed` [R] `proposals` [R, 4] and its `valid` `truth` [G, 4]."""
    boxes, usable = jnp.concatenate([proposals, truth]), jnp.concatenate([proposed, valid])
    match = match_boxes(truth, valid, boxes)
    positive, negative = match.labels(_FOREGROUND_FROM, _FOREGROUND_FROM)
    chosen, foreground, filled = sample_balanced(
        key, positive & usable, negative & usable, count, most_foreground
    )
    boxes = jnp.where(filled[:, None], boxes[chosen], 0)
    return Samples(boxes, match.box[chosen], foreground, filled)


class Detections(NamedTuple):
    """Objects in order of score, padded to D.

    Attributes:
        boxes: [..., D, 4], empty in spare slots.
        scores: [..., D].
        classes: [..., D].
        valid: [..., D].
        overflow: [...], true if an image has more than D.
    """

    boxes: jax.Array
    scores: jax.Array
    classes: jax.Array
    valid: jax.Array
    overflow: jax.Array


def select_detections(
    proposals: jax.Array,
    proposed: jax.Array,
    logits: jax.Array,
    deltas: jax.Array,
    extent: jax.Array,
    *,
    count: int,
    score_threshold: float,
    nms_threshold: float,
) -> Detections:
    """One image's classes that score above the threshold, after NMS within each class."""
    rois, num_classes, _ = deltas.shape
    scores = jax.nn.softmax(logits)[:, :-1]
    passing = proposed[:, None] & (scores > score_threshold)
    # Probabilities sum to 1, which bounds how many of an RoI's can pass. None is lost here.
    each = min(num_classes, math.ceil(1 / score_threshold)) if score_threshold else num_classes
    best, found = top_indices(scores.ravel(), passing.ravel(), rois * each)
    roi, classes = jnp.divmod(best, num_classes)
    boxes = clip_boxes(decode_boxes(deltas[roi, classes], proposals[roi], BOX_WEIGHTS), extent)
    scores = scores[roi, classes]
    kept, valid = ops.nms(
        boxes,
        scores,
        iou_threshold=nms_threshold,
        max_outputs=count + 1,
        classes=classes,
        valid=found & has_area(boxes),
    )
    kept, overflow, valid = kept[:count], valid[count], valid[:count]
    boxes, scores = jnp.where(valid[:, None], boxes[kept], 0), jnp.where(valid, scores[kept], 0)
    return Detections(boxes, scores, classes[kept], valid, overflow)
