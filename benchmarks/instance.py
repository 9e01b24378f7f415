"""DCT-Mask's codec and the detector's ops, at the paper's size and at a small, unaligned one."""

import functools
import math
from typing import Any

import jax
import numpy as np

from benchmarks import instance_baselines as baselines
from benchmarks.case import Case, Cases, Shape
from freqjax import ops

CODECS = {"usual": baselines.FourierCodec, "best": baselines.BasisCodec}
_SIDE, _FREQUENCIES = baselines.SIDE, baselines.FREQUENCIES
_Forward = functools.partial(Case, maps=False, backward=False)


def draw_boxes(shape: Shape, height: int, width: int) -> np.ndarray:
    """Boxes [*shape, 4] within an image. Sides are log-uniform from 16 to its shorter side."""
    rng = np.random.default_rng(0)
    sides = np.exp(rng.uniform(np.log(16), np.log(min(height, width)), (*shape, 1)))
    halves = sides * np.exp(rng.normal(0, 0.35, (*shape, 1)) * (1, -1)) / 2
    centres = rng.random((*shape, 2)) * (width, height)
    boxes = np.concatenate([centres - halves, centres + halves], axis=-1)
    return boxes.clip(0, (width, height) * 2).astype(np.float32)


def _coefficients(count: int) -> np.ndarray:
    """Vectors of masks that are about half full."""
    vectors = np.random.default_rng(0).standard_normal((count, baselines.COUNT), np.float32)
    vectors[:, 0] = _SIDE / 2
    return vectors


def dct_encode(shape: Shape) -> Case:
    """`shape` is that of the masks. The codec is float32 whatever type is asked for."""
    masks = np.random.default_rng(0).integers(0, 2, shape).astype(np.float32)
    flops = 2 * shape[0] * _FREQUENCIES * _SIDE * (_SIDE + _FREQUENCIES)
    return _Forward(
        [],
        lambda _, x: ops.dct_encode(x),
        lambda rival: CODECS[rival]().encode,
        flops,
        fixed=(masks,),
    )


def dct_decode(shape: Shape) -> Case:
    """`shape` is that of the masks."""
    flops = 2 * shape[0] * _FREQUENCIES * _SIDE * (_SIDE + _FREQUENCIES)
    return _Forward(
        [],
        lambda _, x: ops.dct_decode(x),
        lambda rival: CODECS[rival]().decode,
        flops,
        fixed=(_coefficients(shape[0]),),
    )


def dct_paste(shape: Shape) -> Case:
    """`shape` is that of the pasted masks."""
    count, height, width = shape
    boxes = draw_boxes((count,), height, width)
    return _Forward(
        [],
        lambda _, *inputs: ops.dct_paste(*inputs, image_size=(height, width)),
        lambda rival: functools.partial(CODECS[rival]().paste, height=height, width=width),
        2 * _FREQUENCIES * float((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum()),
        fixed=(_coefficients(count), boxes),
    )


def roi_align(shape: Shape, bins: int, count: int) -> Case:
    """Adaptive sampling of `count` boxes an image. `shape` is (B, image height, image width, C)."""
    batch, height, width, channels = shape
    strides = (4, 8, 16, 32)

    def ours(_: Any, *inputs: jax.Array) -> jax.Array:
        pooled = ops.pyramid_roi_align(inputs[:-1], inputs[-1], output_size=bins, strides=strides)
        return jax.lax.collapse(pooled, 0, 2)

    return Case(
        [(batch, math.ceil(height / s), math.ceil(width / s), channels) for s in strides],
        ours,
        lambda _: functools.partial(baselines.pyramid_roi_align, bins=bins, strides=strides),
        8 * batch * count * bins**2 * channels,
        fixed=(draw_boxes((batch, count), height, width),),
        rivals=("usual",),
    )


def nms(shape: Shape) -> Case:
    """The RPN's: `shape` is (candidates, proposals), on five levels at a threshold of 0.7."""
    count, kept = shape
    rng = np.random.default_rng(1)
    objects = draw_boxes((count // 16,), 800, 1333)[rng.integers(count // 16, size=count)]
    boxes = objects + rng.normal(0, 0.06, (count, 4)) * np.tile(objects[:, 2:] - objects[:, :2], 2)

    def ours(_: Any, boxes: jax.Array, scores: jax.Array, levels: jax.Array) -> jax.Array:
        return ops.nms(boxes, scores, iou_threshold=0.7, max_outputs=kept, classes=levels)[0]

    return _Forward(
        [],
        ours,
        lambda _: functools.partial(baselines.nms, threshold=0.7, count=kept),
        12 * kept**2 / 2,
        fixed=(
            boxes.astype(np.float32),
            rng.permutation(count).astype(np.float32),
            rng.integers(5, size=count, dtype=np.int32),
        ),
        rivals=("usual",),
    )


_PYRAMIDS = (2, 800, 1344, 256), (3, 236, 180, 160)

CASES: Cases = {
    "dct_encode": (dct_encode, (256, _SIDE, _SIDE), (13, _SIDE, _SIDE)),
    "dct_decode": (dct_decode, (100, _SIDE, _SIDE), (13, _SIDE, _SIDE)),
    "dct_paste": (dct_paste, (100, 480, 640), (13, 236, 180)),
    "roi_align_7": (functools.partial(roi_align, bins=7, count=512), *_PYRAMIDS),
    "roi_align_14": (functools.partial(roi_align, bins=14, count=128), *_PYRAMIDS),
    "nms": (nms, (8819, 1000), (531, 100)),
}
