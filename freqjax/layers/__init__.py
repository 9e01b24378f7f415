"""The methods as Linen modules, each usable alone."""

from freqjax.layers.dct_head import DCTMaskHead
from freqjax.layers.freqfusion import FreqFusion
from freqjax.layers.grc import GlobalReceptiveConv

__all__ = ["DCTMaskHead", "FreqFusion", "GlobalReceptiveConv"]
