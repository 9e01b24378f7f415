"""Losses as pure functions, computed in float32."""

from freqjax.losses.pixels import cross_entropy, dice

__all__ = ["cross_entropy", "dice"]
