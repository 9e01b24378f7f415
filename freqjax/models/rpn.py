"""The region proposal network (Ren et al., NeurIPS 2015)."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import Dtype

from freqjax import ops
from freqjax.layers.conv import Conv, apply_together
from freqjax.models.anchors import STRIDES, Anchors, on_image
from freqjax.ops.box_matching import match_boxes
from freqjax.ops.boxes import clip_boxes, decode_boxes, encode_boxes, has_area
from freqjax.ops.maps import Window, widen
from freqjax.ops.roi_align import stack_levels
from freqjax.ops.select import sample_balanced, top_indices
from freqjax.ops.xla import take_rows

_BOX_WEIGHTS = (1, 1, 1, 1)
_NEGATIVE_BELOW, _POSITIVE_FROM = 0.3, 0.7
_NMS_THRESHOLD = 0.7


class Proposals(NamedTuple):
    """`boxes` [..., R, 4] with their `logits` and `valid` [..., R], best first."""

    boxes: jax.Array
    logits: jax.Array
    valid: jax.Array


class RPN(nn.Module):
    """Scores and moves the anchors of a pyramid's levels, with one head for all of them.

    Attributes:
        features: Width of the head.
        anchors: Their size and shapes.
        samples: Anchors of each image in the loss, at most half of them positive.
    """

    features: int = 256
    anchors: Anchors = Anchors()
    samples: int = 256
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    def setup(self) -> None:
        """Declares the head."""
        conv = functools.partial(
            Conv,
            kernel_init=nn.initializers.normal(0.01),
            dtype=self.dtype,
            param_dtype=self.param_dtype,
        )
        self.conv = conv(self.features, 3)
        self.objectness_logits = conv(len(self.anchors.ratios), 1)
        self.anchor_deltas = conv(4 * len(self.anchors.ratios), 1)

    def __call__(
        self,
        levels: Sequence[jax.Array],
        extents: jax.Array,
        *,
        candidates: int,
        count: int,
        strides: Sequence[int] = STRIDES,
    ) -> Proposals:
        """`select_proposals` for each image, with no gradient. `extents` is [B, 2]."""
        logits, deltas = jax.lax.stop_gradient(tuple(zip(*map(self.head, levels), strict=True)))
        anchors = self.anchors.on([level.shape[1:3] for level in levels], strides)
        select = functools.partial(
            select_proposals, anchors, candidates=candidates, count=count, strides=strides
        )
        return jax.vmap(select)(logits, deltas, extents)

    def head(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        """[B, H, W, C] -> logits [B, A] and deltas [B, A, 4] of its A anchors, in float32."""
        outputs = apply_together(
            [self.objectness_logits, self.anchor_deltas], nn.relu(self.conv(x))
        )
        logits, deltas = map(widen, outputs)
        return logits.reshape(len(x), -1), deltas.reshape(len(x), -1, 4)

    def sample(
        self,
        levels: Sequence[jax.Array],
        extents: jax.Array,
        truth: jax.Array,
        valid: jax.Array,
        keys: jax.Array,
        strides: Sequence[int] = STRIDES,
    ) -> dict[str, jax.Array]:
        """The arguments of `losses.rpn`, for boxes `truth` [B, G, 4] and one key for each image."""
        anchors = jnp.concatenate(self.anchors.on([level.shape[1:3] for level in levels], strides))

        @jax.vmap
        def draw(
            extent: jax.Array, truth: jax.Array, valid: jax.Array, key: jax.Array
        ) -> tuple[jax.Array, dict[str, jax.Array]]:
            inside = on_image(anchors, extent, strides)
            match = match_boxes(truth, valid, jnp.where(inside[:, None], anchors, 0))
            positive, negative = match.labels(_NEGATIVE_BELOW, _POSITIVE_FROM, promote=True)
            chosen, positive, filled = sample_balanced(
                key, positive, negative & inside, self.samples, self.samples // 2
            )
            targets = encode_boxes(truth[match.box[chosen]], anchors[chosen], _BOX_WEIGHTS)
            return chosen, {"target_deltas": targets, "positive": positive, "valid": filled}

        chosen, targets = draw(extents, truth, valid, keys)
        logits, deltas = self.head_at(levels, chosen)
        return {"logits": logits, "deltas": deltas, **targets}

    def head_at(
        self, levels: Sequence[jax.Array], chosen: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """`head` at the anchors `chosen` [B, S] alone: logits [B, S] and deltas [B, S, 4].

        Running it again on 3x3 patches spares the backward pass over whole maps, which costs
        about as much as the backbone's forward pass.
        """
        (batch, count), shapes = chosen.shape, len(self.anchors.ratios)
        cells, shape = jnp.divmod(chosen, shapes)
        sizes = np.array([level.shape[1:3] for level in levels], np.int32)
        ends = np.cumsum(sizes.prod(axis=1), dtype=np.int32)
        level = (cells[..., None] >= ends[None, None]).sum(axis=-1, keepdims=True)
        height, width, end = (jnp.asarray(column)[level] for column in (*sizes.T, ends))
        y, x = jnp.divmod(cells[..., None] - end + height * width, width)
        dy, dx = np.array(Window(3).offsets, np.int32).T[:, None, None]
        inside = (y + dy >= 0) & (y + dy < height) & (x + dx >= 0) & (x + dx < width)
        rows = take_rows(
            stack_levels(levels), jnp.where(inside, cells[..., None] + dy * width + dx, 0)
        )
        patches = jnp.where(inside[..., None], rows, 0).reshape(batch, 3 * count, 3, -1)
        logits, deltas = self.head(patches)
        centres = (jnp.arange(count)[None] * 9 + 4) * shapes + shape
        return take_rows(logits, centres), take_rows(deltas, centres)


def select_proposals(
    anchors: Sequence[jax.Array],
    logits: Sequence[jax.Array],
    deltas: Sequence[jax.Array],
    extent: jax.Array,
    *,
    candidates: int,
    count: int,
    strides: Sequence[int] = STRIDES,
) -> Proposals:
    """One image's best `candidates` of each level, clipped, thinned by NMS and cut to `count`."""
    parts = []
    for index, (references, scores, offsets) in enumerate(
        zip(anchors, logits, deltas, strict=True)
    ):
        best, found = top_indices(
            scores, on_image(references, extent, strides), min(candidates, len(scores))
        )
        boxes = clip_boxes(decode_boxes(offsets[best], references[best], _BOX_WEIGHTS), extent)
        parts.append((boxes, scores[best], found & has_area(boxes), jnp.full(len(best), index)))
    boxes, scores, usable, levels = map(jnp.concatenate, zip(*parts, strict=True))
    kept, valid = ops.nms(
        boxes, scores, iou_threshold=_NMS_THRESHOLD, max_outputs=count, classes=levels, valid=usable
    )
    return Proposals(jnp.where(valid[:, None], boxes[kept], 0), scores[kept], valid)
