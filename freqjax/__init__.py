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
        ConvDCTMaskHead,
        DCTMaskHead,
        FreqFusion,
        GatedShift,
        GlobalReceptiveConv,
        NeighbourhoodConsensus,
    )
    from freqjax.runs.api import train
    from freqjax.runs.opening import load
    from freqjax.tasks import Correspondence, Instance, Semantic

__version__ = "0.3.0.dev0"
__all__ = [
    "ANCHead",
    "Conv4D",
    "ConvDCTMaskHead",
    "Correspondence",
    "DCTMaskHead",
    "FreqFusion",
    "GatedShift",
    "GlobalReceptiveConv",
    "Instance",
    "NeighbourhoodConsensus",
    "Semantic",
    "layers",
    "load",
    "losses",
    "metrics",
    "models",
    "ops",
    "train",
    "weights",
]
_HOMES = {"load": "runs.opening", "train": "runs.api"} | dict.fromkeys(
    ("Correspondence", "Instance", "Semantic"), "tasks"
)


def __getattr__(name: str) -> Any:
    if name in __all__ and (name in _HOMES or name[0].isupper()):
        return getattr(importlib.import_module(f"freqjax.{_HOMES.get(name, 'layers')}"), name)
    if name in __all__:
        return importlib.import_module(f"freqjax.{name}")
    raise AttributeError(f"module 'freqjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
