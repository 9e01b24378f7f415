"""Mergeable accumulators for evaluation."""

from freqjax.metrics.confusion import Confusion

__all__ = ["Confusion"]
