"""The methods as Linen modules, each usable alone."""

from freqjax.layers.anc_head import ANCHead, SelfSimilarity
from freqjax.layers.consensus import NeighbourhoodConsensus
from freqjax.layers.conv4d import Conv4D
from freqjax.layers.dct_head import ConvDCTMaskHead, DCTMaskHead
from freqjax.layers.freqfusion import FreqFusion
from freqjax.layers.grc import GatedShift, GlobalReceptiveConv

__all__ = [
    "ANCHead",
    "Conv4D",
    "ConvDCTMaskHead",
    "DCTMaskHead",
    "FreqFusion",
    "GatedShift",
    "GlobalReceptiveConv",
    "NeighbourhoodConsensus",
    "SelfSimilarity",
]
