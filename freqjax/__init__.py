"""Dense-prediction methods in JAX and Flax.

Names are imported on first use, so `import freqjax` is instant and changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freqjax import layers, losses, metrics, models, ops, weights
    from freqjax.layers import (
        ANCHead,
        Conv4D,
        DCTMaskHead,
        FreqFusion,
        GlobalReceptiveConv,
        NeighbourhoodConsensus,
    )
    from freqjax.runs import load

__version__ = "0.1.0"
__all__ = [
    "ANCHead",
    "Conv4D",
    "DCTMaskHead",
    "FreqFusion",
    "GlobalReceptiveConv",
    "NeighbourhoodConsensus",
    "layers",
    "load",
    "losses",
    "metrics",
    "models",
    "ops",
    "weights",
]


def __getattr__(name: str) -> Any:
    if name in __all__ and (name == "load" or name[0].isupper()):
        home = "runs" if name == "load" else "layers"
        return getattr(importlib.import_module(f"freqjax.{home}"), name)
    if name in __all__:
        return importlib.import_module(f"freqjax.{name}")
    raise AttributeError(f"module 'freqjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
