"""The ops and modules of FreqFusion and FCN+."""

import functools
import math
from typing import Any

import jax
import numpy as np
from torch.nn import functional

import freqjax
from benchmarks.baselines import modules, networks
from benchmarks.case import Case, Shape, Sized, of_module, of_op, random_variables
from freqjax import losses, ops
from freqjax.layers.conv import Conv
from freqjax.models.backbones.residual import ResidualBlock, Shift


def carafe(shape: Shape, dtype: Any, size: int, scale: int) -> Case:
    """`shape` is that of the features."""
    kernels = (shape[0], scale * shape[1], scale * shape[2], size**2)
    flops = 2 * math.prod(shape) * (scale * size) ** 2
    return of_op(
        functools.partial(ops.carafe, kernel_size=size), "carafe", shape, kernels, flops=flops
    )


def resample(shape: Shape, dtype: Any) -> Case:
    """Four groups, with offsets of about one pixel."""

    def ours(x: jax.Array, offsets: jax.Array) -> jax.Array:
        return ops.resample(x, offsets.reshape(*shape[:3], 4, 2))

    return of_op(ours, "resample", shape, (*shape[:3], 8), flops=8 * math.prod(shape))


def local_similarity(shape: Shape, dtype: Any) -> Case:
    """3x3 at dilation 2, as in FreqFusion."""
    ours = functools.partial(ops.local_similarity, dilation=2)
    return of_op(ours, "local_similarity", shape, flops=21 * math.prod(shape))


def global_shift(shape: Shape, dtype: Any) -> Case:
    """The headline setting."""
    return of_op(ops.global_shift, "global_shift", shape)


def conv2d(shape: Shape, dtype: Any) -> Case:
    """3x3, with as many features as channels."""
    return of_module(Conv(shape[-1], 3, dtype=dtype), lambda _, p, x: modules.conv(p, x), shape)


def max_pool(shape: Shape, dtype: Any) -> Case:
    """ResNet's."""
    return Case(
        lambda _, x: ops.max_pool(x), lambda *a: functional.max_pool2d(a[2], 3, 2, 1), [shape]
    )


def resize(shape: Shape, dtype: Any) -> Case:
    """Bilinear, to twice the size."""
    size = 2 * shape[1], 2 * shape[2]
    return Case(
        lambda _, x: ops.resize(x, size),
        lambda *a: functional.interpolate(a[2], size, mode="bilinear"),
        [shape],
        flops=24 * math.prod(shape),
    )


def segmentation_loss(shape: Shape, dtype: Any) -> Case:
    """Cross-entropy at four times the size of the logits, whose shape is `shape`."""
    size = (shape[0], 4 * shape[1], 4 * shape[2])
    return Case(
        lambda _, logits, labels: losses.segmentation(logits, labels)[0],
        lambda *a: networks.cross_entropy(*a[2:]),
        [shape],
        [np.random.default_rng(0).integers(shape[-1], size=size, dtype=np.int32)],
        flops=16 * 10 * math.prod(shape),
    )


def freqfusion(shape: Shape, dtype: Any) -> Case:
    """`shape` is that of `hr`."""
    batch, height, width, channels = shape
    # Multiply-adds for each pixel of hr. Layers that also run on lr count a quarter more.
    convolutions = 1.25 * (64 * channels + 9 * 64 * 34) + 2 * 9 * 72 * 16
    filtering = channels * (25 + 9 + 4) + 64 * 9 * 2.25 + 34 * 25
    return of_module(
        freqjax.FreqFusion(dtype=dtype),
        modules.freqfusion,
        shape,
        (batch, height // 2, width // 2, channels),
        flops=2 * batch * height * width * (convolutions + filtering),
    )


def bottleneck(shape: Shape, dtype: Any, shift: bool) -> Case:
    """A block of FCN+'s last stage in training, with or without GRC."""
    block = ResidualBlock(shape[-1] // 4, True, 1, (4, 4), Shift() if shift else None, dtype=dtype)
    return Case(
        lambda variables, x: block.apply(variables, x, train=True, mutable="batch_stats")[0],
        functools.partial(modules.residual_block, train=True, dilations=(4, 4), shift=shift),
        [shape],
        variables=random_variables(block, jax.ShapeDtypeStruct(shape, dtype), train=False),
    )


_MAPS = (2, 128, 128, 256), (3, 59, 45, 160)
_BLOCKS = (1, 64, 64, 2048), (3, 28, 20, 640)

OPS = {
    "carafe_k5_x2": Sized(
        functools.partial(carafe, size=5, scale=2), (2, 64, 64, 256), (3, 29, 23, 160)
    ),
    "carafe_k3_x1": Sized(functools.partial(carafe, size=3, scale=1), *_MAPS),
    "resample": Sized(resample, *_MAPS),
    "local_similarity": Sized(local_similarity, (2, 128, 128, 64), (3, 59, 45, 40)),
    "global_shift": Sized(global_shift, (2, 64, 64, 512), (3, 60, 44, 160)),
    "conv2d": Sized(conv2d, (2, 64, 64, 256), (3, 59, 45, 40)),
    "max_pool": Sized(max_pool, (2, 256, 256, 64), (3, 59, 45, 40)),
    "resize": Sized(resize, (2, 64, 64, 128), (3, 59, 45, 40)),
    "segmentation_loss": Sized(segmentation_loss, (1, 128, 128, 150), (3, 59, 45, 11)),
}
MODULES = {
    "freqfusion": Sized(freqfusion, (2, 128, 128, 256), (3, 58, 46, 160)),
    "grc_block": Sized(functools.partial(bottleneck, shift=True), *_BLOCKS),
    "plain_block": Sized(functools.partial(bottleneck, shift=False), *_BLOCKS),
}
