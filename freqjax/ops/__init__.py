"""Pure array functions, channels last. The only package that holds tuned code."""

from freqjax.ops.carafe import carafe
from freqjax.ops.conv import conv2d
from freqjax.ops.pool import max_pool
from freqjax.ops.resample import resample
from freqjax.ops.resize import resize
from freqjax.ops.shift import global_shift
from freqjax.ops.similarity import local_similarity

__all__ = [
    "carafe",
    "conv2d",
    "global_shift",
    "local_similarity",
    "max_pool",
    "resample",
    "resize",
]
