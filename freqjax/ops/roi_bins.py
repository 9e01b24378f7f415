"""RoIAlign along one axis: the pixels that a box reads, and their weights in its bins.

A box reads a list of slots. They are the consecutive pixels under it or, where a fixed sampling
ratio skips pixels, the two around each sample. The arrays may be JAX's or NumPy's.
"""

from typing import Any, NamedTuple

# Adaptive samples lie over half a pixel apart, so four at most reach a pixel; one more is slack.
_NEARBY_SAMPLES = 5


class Bins(NamedTuple):
    """One axis of any number of boxes.

    Attributes:
        start: Where the first bin begins, with pixel centres at whole numbers.
        width: Of a bin, in pixels.
        length: Pixels in the map.
    """

    start: Any
    width: Any
    length: Any

    def count_slots(self, bins: int, ratio: int) -> Any:
        """How many slots each box reads."""
        count = self._span(bins)[1]
        return count.clip(max=2 * bins * ratio) if ratio else count

    def read(self, slots: Any, bins: int, ratio: int) -> tuple[Any, Any]:
        """For `slots` [..., T]: their pixels [..., T], and their weights [..., bins, T].

        A sample outside [-1, length] counts as 0, and the others are clamped to the map.
        """
        xp = self.start.__array_namespace__()
        axis = Bins(*(field[..., None, None, None] for field in self))  # Sample, bin, slot.
        slots = slots[..., None, None, :]
        first, span = axis._span(bins)
        pixels, used = first + slots, slots < axis.count_slots(bins, ratio)
        lead, dtype = (1,) * self.start.ndim, self.start.dtype
        index = xp.arange(bins, dtype=dtype).reshape(*lead, 1, -1, 1)
        sample = xp.arange(ratio or _NEARBY_SAMPLES, dtype=dtype).reshape(*lead, -1, 1, 1)
        samples = ratio or xp.ceil(axis.width)
        if ratio:
            skips, owner = span > 2 * bins * ratio, slots // 2
            at = axis._position(owner // ratio, owner % ratio, ratio)
            pixels = xp.where(skips, axis._pixel_below(at) + slots % 2, pixels)
            used = used & (~skips | (index * ratio + sample == owner))
        else:
            before = (pixels - 1 - axis.start) / xp.maximum(axis.width, 1e-6) - index
            sample = sample + xp.maximum(xp.floor(before * samples - 0.5), 0)
        divisor = xp.maximum(samples, 1)
        at = axis._position(index, sample, divisor)
        used = used & (sample < samples) & (at >= -1) & (at <= axis.length)
        weights = xp.maximum(1 - abs(at.clip(0, axis.length - 1) - pixels), 0) / divisor
        pixels = xp.minimum(pixels, axis.length - 1)[..., 0, 0, :]
        return pixels, xp.where(used, weights, 0).sum(axis=-3)

    def _position(self, index: Any, sample: Any, samples: Any) -> Any:
        return self.start + self.width * (index + (sample + 0.5) / samples)

    def _pixel_below(self, position: Any) -> Any:
        xp = position.__array_namespace__()
        return xp.nan_to_num(position).clip(0, self.length - 1).astype(xp.int32)

    def _span(self, bins: int) -> tuple[Any, Any]:
        """The first pixel under each box, and how many there are."""
        xp = self.start.__array_namespace__()
        ends = self._pixel_below(self.start), self._pixel_below(self.start + bins * self.width)
        first = xp.minimum(*ends)
        return first, xp.minimum(xp.maximum(*ends) + 2, self.length) - first
