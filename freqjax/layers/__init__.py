"""The methods as Linen modules, each usable alone."""

from freqjax.layers.freqfusion import FreqFusion
from freqjax.layers.grc import GlobalReceptiveConv

__all__ = ["FreqFusion", "GlobalReceptiveConv"]
