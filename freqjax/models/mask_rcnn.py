"""Mask R-CNN (He et al., ICCV 2017) with static shapes, following detectron2."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from freqjax import ops
from freqjax.errors import InputError
from freqjax.layers.dct_head import ConvDCTMaskHead, DCTMaskHead
from freqjax.models.backbones.protocol import pad_to_fit, strides_of
from freqjax.models.box_head import (
    BOX_WEIGHTS,
    BoxHead,
    Detections,
    Samples,
    sample_rois,
    select_detections,
)
from freqjax.models.grid_head import GridMaskHead
from freqjax.models.rpn import RPN
from freqjax.ops.boxes import encode_boxes
from freqjax.ops.roi_align import align_together
from freqjax.ops.xla import take_rows

_BOX_BINS, _MASK_BINS = 7, 14

MaskHead = DCTMaskHead | ConvDCTMaskHead | GridMaskHead


class Truth(NamedTuple):
    """The objects of each image, padded to G.

    Attributes:
        boxes: [B, G, 4].
        classes: Integers [B, G].
        valid: Booleans [B, G].
        masks: uint8 [B, G, S, S / 8]: each mask at S x S, after `np.packbits` along its rows.
        frames: [B, G, 4], the box that each mask fills, as `ops.reframe_masks` takes it.
    """

    boxes: jax.Array
    classes: jax.Array
    valid: jax.Array
    masks: jax.Array
    frames: jax.Array


class MaskRCNN(nn.Module):
    """Calling it detects objects; `sample` gives the arguments of its losses.

    Attributes:
        backbone: Gives maps whose `strides` double from each to the next, usually 4 to 32.
        neck: Gives a map for each of those, and one more at twice the last stride.
        mask_head: With a `DCTMaskHead` or a `ConvDCTMaskHead`, this is DCT-Mask.
        mask_size: The side K of the masks that their vectors encode.
        sampling_ratio: That of `ops.roi_align`.
        proposals: RoIs of each image, and in inference also the candidates of each level.
        train_candidates: Candidates of each level in training.
        rois: Proposals of each image in the box loss.
        foreground_rois: The most of those that are foreground. The mask head trains on them.
        max_detections: The length D of the results.
        score_threshold: A detection scores above it.
        nms_threshold: The most that two detections of a class overlap.
    """

    backbone: nn.Module
    neck: nn.Module
    rpn: RPN
    box_head: BoxHead
    mask_head: MaskHead
    mask_size: int = 128
    sampling_ratio: int = 0
    proposals: int = 1000
    train_candidates: int = 2000
    rois: int = 512
    foreground_rois: int = 128
    max_detections: int = 100
    score_threshold: float = 0.05
    nms_threshold: float = 0.5

    @property
    def has_dct_head(self) -> bool:
        """Whether masks are DCT vectors, and not grids of logits."""
        return isinstance(self.mask_head, DCTMaskHead | ConvDCTMaskHead)

    @property
    def strides(self) -> tuple[int, ...]:
        """The stride of each of the neck's maps."""
        own = strides_of(self.backbone)
        return (*own, 2 * own[-1])

    def __call__(self, images: jax.Array, extents: jax.Array) -> tuple[Detections, jax.Array]:
        """Takes normalised, padded images [B, H, W, C] and each one's (height, width) [B, 2].

        Returns:
            The detections, and their masks: DCT vectors [B, D, N], or logits [B, D, 28, 28].
        """
        levels = self._pyramid(images, train=False)
        proposals = self.rpn(
            levels, extents, candidates=self.proposals, count=self.proposals, strides=self.strides
        )
        logits, deltas = self.box_head(self._pool(levels, {_BOX_BINS: proposals.boxes})[_BOX_BINS])
        select = functools.partial(
            select_detections,
            count=self.max_detections,
            score_threshold=self.score_threshold,
            nms_threshold=self.nms_threshold,
        )
        found = jax.vmap(select)(proposals.boxes, proposals.valid, logits, deltas, extents)
        pooled = self._pool(levels, {_MASK_BINS: found.boxes})[_MASK_BINS]
        return found, self._masks(pooled, found.classes)

    def sample(
        self, images: jax.Array, extents: jax.Array, truth: Truth, key: jax.Array
    ) -> dict[str, dict[str, jax.Array]]:
        """The training pass. It needs mutable "batch_stats" unless the backbone's are frozen.

        A backbone with drop-path also needs a "dropout" key.

        Returns:
            Predictions beside their targets, for `losses.mask_rcnn`. Each entry has the name and
            the arguments of one loss: "rpn", "box_head", and "dct_mask" or "grid_mask".
        """
        levels = self._pyramid(images, train=True)
        keys = jax.random.split(key, (2, len(images)))
        proposals = self.rpn(
            levels,
            extents,
            candidates=self.train_candidates,
            count=self.proposals,
            strides=self.strides,
        )
        draw = functools.partial(sample_rois, count=self.rois, most_foreground=self.foreground_rois)
        samples = jax.vmap(draw)(
            proposals.boxes, proposals.valid, truth.boxes, truth.valid, keys[0]
        )
        leading = jax.tree.map(lambda field: field[:, : self.foreground_rois], samples)
        leading = leading._replace(boxes=jnp.where(leading.foreground[..., None], leading.boxes, 0))
        pooled = self._pool(levels, {_BOX_BINS: samples.boxes, _MASK_BINS: leading.boxes})
        mask_loss = "dct_mask" if self.has_dct_head else "grid_mask"
        return {
            "rpn": self.rpn.sample(
                levels, extents, truth.boxes, truth.valid, keys[1], self.strides
            ),
            "box_head": self._box_terms(pooled[_BOX_BINS], samples, truth),
            mask_loss: self._mask_terms(pooled[_MASK_BINS], leading, truth),
        }

    def _pyramid(self, images: jax.Array, train: bool) -> list[jax.Array]:
        if any(coarse != 2 * fine for fine, coarse in itertools.pairwise(self.strides)):
            raise InputError(
                f"MaskRCNN needs a backbone whose strides double, got {self.strides[:-1]}."
            )
        return self.neck(self.backbone(pad_to_fit(images, self.backbone), train=train))

    def _box_terms(self, pooled: jax.Array, samples: Samples, truth: Truth) -> dict[str, jax.Array]:
        logits, deltas = self.box_head(pooled)
        classes, boxes = (take_rows(x, samples.instance) for x in (truth.classes, truth.boxes))
        return {
            "logits": logits,
            "deltas": deltas,
            "classes": jnp.where(samples.foreground, classes, self.box_head.num_classes),
            "target_deltas": encode_boxes(boxes, samples.boxes, BOX_WEIGHTS),
            "valid": samples.valid,
        }

    def _mask_terms(
        self, pooled: jax.Array, samples: Samples, truth: Truth
    ) -> dict[str, jax.Array]:
        classes, packed, frames = (
            take_rows(x, samples.instance) for x in (truth.classes, truth.masks, truth.frames)
        )
        predicted = self._masks(pooled, classes)
        size = self.mask_size if self.has_dct_head else predicted.shape[-1]
        targets = ops.reframe_masks(
            jnp.unpackbits(packed, axis=-1), frames, samples.boxes, size=size
        )
        if self.has_dct_head:
            targets = ops.dct_encode(targets, num_coefficients=predicted.shape[-1])
        return {"predicted": predicted, "targets": targets, "valid": samples.foreground}

    def _masks(self, pooled: jax.Array, classes: jax.Array) -> jax.Array:
        head: Any = self.mask_head
        if isinstance(head, ConvDCTMaskHead) and head.mask_size != self.mask_size:
            raise InputError(
                f"The mask head has mask_size={head.mask_size}, but MaskRCNN has {self.mask_size}. "
                "Give both the same."
            )
        return head(pooled) if self.has_dct_head else head(pooled, classes)

    def _pool(
        self, levels: Sequence[jax.Array], boxes: dict[int, jax.Array]
    ) -> dict[int, jax.Array]:
        return align_together(levels[:-1], boxes, self.strides[:-1], self.sampling_ratio)
