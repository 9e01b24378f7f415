"""From the `model.freqfusion` section of a config to what builds those layers."""

import functools
from collections.abc import Callable
from typing import Any

from freqjax.layers import FreqFusion


@functools.cache
def freqfusion_with(**options: Any) -> Callable[..., FreqFusion]:
    """The same object for the same options.

    Partials compare by identity. With a new one, `jax.jit` would take a model for a different one,
    and trace and compile it again.
    """
    return functools.partial(FreqFusion, **options)
