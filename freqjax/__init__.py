"""Dense-prediction methods in JAX and Flax.

Names are imported on first use, so `import freqjax` is instant and changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freqjax import layers, losses, metrics, models, ops, weights
    from freqjax.layers import DCTMaskHead, FreqFusion, GlobalReceptiveConv
    from freqjax.runs import load

__version__ = "0.1.0"
__all__ = [
    "DCTMaskHead",
    "FreqFusion",
    "GlobalReceptiveConv",
    "layers",
    "load",
    "losses",
    "metrics",
    "models",
    "ops",
    "weights",
]

_HOMES = {
    "DCTMaskHead": "layers",
    "FreqFusion": "layers",
    "GlobalReceptiveConv": "layers",
    "load": "runs",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"freqjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"freqjax.{name}")
    raise AttributeError(f"module 'freqjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
