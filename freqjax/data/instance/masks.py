"""COCO's masks: polygons, and run lengths that go down the columns, starting with background."""

import dataclasses
from typing import Any, Self

import hotcoco
import numpy as np

from freqjax.data.geometry import Size
from freqjax.errors import InputError
from freqjax.ops.paste import LEAST_SIDE, THRESHOLD
from freqjax.ops.roi_bins import Bins

Rle = dict[str, Any]


def parse_mask(segmentation: Any, size: Size) -> "Polygons | Runs":
    """Checks an annotation's "segmentation" against its image's (height, width)."""
    if isinstance(segmentation, dict):
        return Runs.parse(segmentation, size)
    if isinstance(segmentation, list) and segmentation:
        return Polygons.parse(segmentation, size)
    raise InputError("has no segmentation; outline the object or remove the annotation")


@dataclasses.dataclass(frozen=True)
class Polygons:
    """The union of `parts`, each [V, 2] as (x, y), in an image of this `size`."""

    parts: list[np.ndarray]
    size: Size

    @classmethod
    def parse(cls, lists: list[Any], size: Size) -> Self:
        """Parts of under three points cover nothing, and are left out."""
        try:
            nested = lists if isinstance(lists[0], list) else [lists]
            parts = [np.array(part, float).reshape(-1, 2) for part in nested]
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError("has a polygon that is not a list of x, y pairs; mend it") from error
        if not all((abs(part - np.divide(size[::-1], 2)) <= 2 * max(size)).all() for part in parts):
            raise InputError(
                f"has a point far outside its {size[1]}x{size[0]} image, or NaN; mend it"
            )
        return cls([part for part in parts if len(part) >= 3], size)

    def bounds(self) -> np.ndarray:
        """The tightest (x0, y0, x1, y1), which may reach beyond the image."""
        points = np.concatenate(self.parts or [np.zeros((1, 2))])
        return np.concatenate([points.min(axis=0), points.max(axis=0)])

    def crop(self, box: np.ndarray, size: int | Size) -> np.ndarray:
        """Booleans of this side or (height, width): the polygons drawn in the frame of `box`."""
        size = _as_size(size)
        scale = size[::-1] / np.maximum(box[2:] - box[:2], LEAST_SIDE)
        moved = Polygons([(part - box[:2]) * scale for part in self.parts], size)
        return decode_rle(moved.rle())

    def rle(self) -> Rle:
        """The mask as compressed run lengths."""
        if not self.parts:
            return _compress(np.array([self.size[0] * self.size[1]]), self.size)
        drawn = [hotcoco.mask.fr_poly(part.ravel().tolist(), *self.size) for part in self.parts]
        return {"size": list(self.size), "counts": hotcoco.mask.merge(drawn)["counts"].decode()}


@dataclasses.dataclass(frozen=True)
class Runs:
    """Run lengths `counts` of an image of this `size`."""

    counts: np.ndarray
    size: Size

    @classmethod
    def parse(cls, rle: Rle, size: Size) -> Self:
        """`rle["counts"]` is a list, or COCO's compressed string."""
        stated = rle.get("size")
        if not isinstance(stated, list) or stated not in (list(size), list(map(str, size))):
            raise InputError(
                f"has a mask of size {rle.get('size')}, but its image's [height, width] is "
                f"{list(size)}; encode it again"
            )
        try:
            given = rle["counts"]
            counts = _expand(given) if isinstance(given, str) else np.array(given, np.int64)
        except (LookupError, TypeError, ValueError, OverflowError):
            counts = np.array([-1])
        if counts.ndim != 1 or (counts < 0).any() or counts.sum(dtype=float) != size[0] * size[1]:
            raise InputError("has run lengths that do not add up to its image; encode it again")
        return cls(counts, size)

    @classmethod
    def of_array(cls, mask: np.ndarray) -> Self:
        """From booleans [H, W]."""
        size = mask.shape[0], mask.shape[1]
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if not len(rows):
            return cls(np.array([mask.size]), size)
        window = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(_window_counts(window, (rows[0], columns[0]), size), size)

    def bounds(self) -> np.ndarray:
        """The tightest (x0, y0, x1, y1)."""
        stops, lengths = np.cumsum(self.counts)[1::2], self.counts[1::2]
        if not lengths.any():
            return np.zeros(4)
        left, top = np.divmod((stops - lengths)[lengths > 0], self.size[0])
        right, bottom = np.divmod(stops[lengths > 0] - 1, self.size[0])
        y0, y1 = (0, self.size[0]) if (left < right).any() else (top.min(), bottom.max() + 1)
        return np.array([left[0], y0, right[-1] + 1, y1], float)

    def crop(self, box: np.ndarray, size: int | Size) -> np.ndarray:
        """As for `Polygons`, by RoIAlign of the mask, cut at 0.5. Only the box is decoded."""
        (rows, down), (columns, across) = (
            _pooling(box[axis], box[axis + 2], self.size[1 - axis], _as_size(size)[1 - axis])
            for axis in (1, 0)
        )
        # Where each run ends within the window, counted down the window's own columns.
        x, y = np.divmod(np.cumsum(self.counts), self.size[0])
        ends = (x - columns[0]) * len(rows) + np.clip(y - rows[0], 0, len(rows))
        lengths = np.diff(np.clip(ends, 0, len(columns) * len(rows)), prepend=0)
        window = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(len(columns), -1)
        return down @ (across @ window).T >= THRESHOLD

    def rle(self) -> Rle:
        """The mask as compressed run lengths."""
        return _compress(self.counts, self.size)


def _as_size(size: int | Size) -> Size:
    return size if isinstance(size, tuple) else (size, size)


def _pooling(start: float, stop: float, length: int, bins: int) -> tuple[np.ndarray, np.ndarray]:
    axis = Bins(np.float32(start - 0.5), np.float32((stop - start) / bins), np.int32(length))
    pixels, weights = axis.read(np.arange(axis.count_slots(bins, 0)), bins, 0)
    return pixels, weights.astype(np.float32)


def _expand(text: str) -> np.ndarray:
    """Each number is five-bit groups, lowest first; from the fourth on, a change from two back."""
    codes = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - ord("0")
    lasts = np.flatnonzero(codes & 32 == 0)
    groups = np.diff(lasts, prepend=-1)
    shifts = 5 * (np.arange(len(codes)) - np.repeat(lasts - groups + 1, groups))
    counts = np.add.reduceat((codes & 31) << shifts, lasts - groups + 1)
    counts -= (codes[lasts] & 16) << (5 * groups - 4)
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts


def _compress(counts: np.ndarray, size: Size) -> Rle:
    rle = {"size": list(size), "counts": counts.tolist()}
    return rle | {"counts": hotcoco.mask.rle_to_string(rle)}


def encode_window(window: np.ndarray, corner: Size, size: Size) -> Rle:
    """The run lengths of an image that is empty but for the booleans `window` at (top, left)."""
    return _compress(_window_counts(window, corner, size), size)


def _window_counts(window: np.ndarray, corner: Size, size: Size) -> np.ndarray:
    framed = np.zeros((window.shape[1], window.shape[0] + 2), bool)
    framed[:, 1:-1] = window.T
    x, y = np.divmod(np.flatnonzero(framed[:, 1:] != framed[:, :-1]), window.shape[0] + 1)
    # A run that goes on into the next column ends and starts at one place; both changes go.
    changes, times = np.unique((x + corner[1]) * size[0] + y + corner[0], return_counts=True)
    changes = changes[(times == 1) & (changes < size[0] * size[1])]
    return np.diff(changes, prepend=0, append=size[0] * size[1])


def decode_rle(rle: Rle) -> np.ndarray:
    """Booleans [H, W]."""
    return hotcoco.mask.decode(rle).view(bool)


def rle_area(rle: Rle) -> int:
    """The number of pixels in a mask."""
    return int(hotcoco.mask.area(rle))
