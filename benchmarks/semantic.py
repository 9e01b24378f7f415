"""FreqFusion and FCN+: each op and module at a paper's size and at a small, unaligned one."""

import functools
import math
from typing import Any

import jax
import numpy as np
import torch

import freqjax
from benchmarks import semantic_baselines as baselines
from benchmarks.case import Case, Cases, Shape
from freqjax import ops

FAMILIES = {"usual": baselines.Usual, "best": baselines.Fusable}


def carafe(shape: Shape, size: int, scale: int) -> Case:
    """`shape` is that of the features."""
    batch, height, width, _ = shape
    return Case(
        [shape, (batch, scale * height, scale * width, size**2)],
        lambda _, x, kernels: ops.carafe(x, kernels, kernel_size=size),
        lambda rival: FAMILIES[rival].carafe,
        2 * math.prod(shape) * (scale * size) ** 2,
    )


def resample(shape: Shape) -> Case:
    """Four groups, with offsets of about one pixel."""
    return Case(
        [shape, (*shape[:3], 8)],
        lambda _, x, offsets: ops.resample(x, offsets.reshape(*shape[:3], 4, 2)),
        lambda rival: FAMILIES[rival].resample,
        8 * math.prod(shape),
    )


def local_similarity(shape: Shape) -> Case:
    """3x3 at dilation 2, as in FreqFusion."""
    return Case(
        [shape],
        lambda _, x: ops.local_similarity(x, dilation=2),
        lambda rival: FAMILIES[rival].local_similarity,
        21 * math.prod(shape),
    )


def global_shift(shape: Shape) -> Case:
    """The headline setting."""
    return Case(
        [shape], lambda _, x: ops.global_shift(x), lambda rival: FAMILIES[rival].global_shift, 0
    )


def freqfusion(shape: Shape) -> Case:
    """`shape` is that of `hr`."""
    batch, height, width, channels = shape
    shapes = [shape, (batch, height // 2, width // 2, channels)]

    def baseline(rival: str) -> torch.nn.Module:
        torch.manual_seed(0)
        return baselines.FreqFusion(channels, FAMILIES[rival])

    def ours(params: Any, hr: jax.Array, lr: jax.Array) -> Any:
        return freqjax.FreqFusion(dtype=hr.dtype).apply(params, hr, lr)

    state = {key: value.numpy() for key, value in baseline("usual").state_dict().items()}
    examples = [np.empty(shape, np.float32) for shape in shapes]
    params = freqjax.weights.from_torch(freqjax.FreqFusion(), state, *examples)
    # Multiply-adds for each pixel of hr. Layers that also run on lr count a quarter more.
    convolutions = 1.25 * (64 * channels + 9 * 64 * 34) + 2 * 9 * 72 * 16
    filtering = channels * (25 + 9 + 4) + 64 * 9 * 2.25 + 34 * 25
    flops = 2 * batch * height * width * (convolutions + filtering)
    return Case(shapes, ours, baseline, flops, params)


CASES: Cases = {
    "carafe_k5_x2": (
        functools.partial(carafe, size=5, scale=2),
        (2, 64, 64, 256),
        (3, 29, 23, 160),
    ),
    "carafe_k3_x1": (
        functools.partial(carafe, size=3, scale=1),
        (2, 128, 128, 256),
        (3, 59, 45, 160),
    ),
    "resample": (resample, (2, 128, 128, 256), (3, 59, 45, 160)),
    "local_similarity": (local_similarity, (2, 128, 128, 64), (3, 59, 45, 40)),
    "global_shift": (global_shift, (2, 64, 64, 512), (3, 60, 44, 160)),
    "freqfusion": (freqfusion, (2, 128, 128, 256), (3, 58, 46, 160)),
}
