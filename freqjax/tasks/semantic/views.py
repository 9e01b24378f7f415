"""How an image is cut into fixed-shape tiles, and how their logits become its labels.

Upsampling a tile's logits, averaging where tiles overlap, undoing a flip and resizing to the
original are all linear and separable. One matrix for each axis therefore takes the mosaic of
low-resolution logits straight to the image's pixels, with nothing to compile.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import scipy.special
from ml_collections import ConfigDict

from freqjax.data.geometry import Size, pad_to, scaled_crop, scaled_size
from freqjax.errors import InputError
from freqjax.ops.resize import interpolation_matrix, interpolation_taps

_BLOCK = 128  # Side of the squares in which labels are computed, which bounds the memory.


def padded_side(length: int) -> int:
    """Rounds up to 64, 128, ..., 512, 640, ..., 1024, 1280, ...: four sizes for each doubling."""
    step = max(64, 2 ** (length - 1).bit_length() // 8)
    return -(-length // step) * step


@dataclasses.dataclass(frozen=True)
class Axis:
    """The tiles along one axis of a scaled image.

    Attributes:
        original: Length of the image.
        length: Length of the scaled image.
        side: Length of a tile. It is padded at the end if the scaled image is shorter.
        stride: Distance between tiles. The last one ends where the image does.
        flipped: The scaled image is mirrored before it is cut.
    """

    original: int
    length: int
    side: int
    stride: int
    flipped: bool = False

    @property
    def extent(self) -> int:
        """The part of a tile that is not padding."""
        return min(self.side, self.length)

    @property
    def starts(self) -> list[int]:
        """Where each tile begins."""
        last = self.length - self.extent
        return [*range(0, last, self.stride), last]

    def stitching(self, cells: int) -> np.ndarray:
        """The matrix [original, tiles * cells] from the logits' cells to the image's pixels."""
        upsample = interpolation_matrix(cells, self.side)[: self.extent]
        placed = np.zeros((self.length, len(self.starts) * cells), np.float32)
        for index, start in enumerate(self.starts):
            placed[start : start + self.extent, index * cells : (index + 1) * cells] = upsample
        placed /= placed.sum(axis=1, keepdims=True)  # Each covering tile adds 1.
        pixels, weights = interpolation_taps(self.length, self.original)
        placed = placed[::-1] if self.flipped else placed
        return np.einsum("to,tom->om", weights.astype(np.float32), placed[pixels])


@dataclasses.dataclass(frozen=True)
class View:
    """An image at one scale, perhaps mirrored, as a grid of tiles."""

    vertical: Axis
    horizontal: Axis

    def tiles(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, Size]]:
        """Each padded tile and its extent, row by row."""
        y, x = self.vertical, self.horizontal
        image = np.ascontiguousarray(image[:, ::-1] if x.flipped else image)
        extent = y.extent, x.extent
        for corner in itertools.product(y.starts, x.starts):
            tile = scaled_crop(image, (y.length, x.length), corner, extent, nearest=False)
            yield pad_to(tile, (y.side, x.side)), extent

    def mosaic(self, logits: Sequence[np.ndarray]) -> np.ndarray:
        """The tiles' logits [h, w, K] side by side: [rows * h, columns * w, K]."""
        height, width, classes = logits[0].shape
        grid = np.reshape(logits, (len(self.vertical.starts), -1, height, width, classes))
        return grid.swapaxes(1, 2).reshape(len(grid) * height, -1, classes)


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Which views to take. They depend on the image's size alone.

    Attributes:
        base_size: The long and short side that an image fits at scale 1; () for its own size.
        scales: Ratios to average over.
        flip: Also average over mirror images.
        window: (height, width) of sliding windows; () for whole images.
        stride: Their distance.
    """

    base_size: tuple[int, ...] = ()
    scales: tuple[float, ...] = (1.0,)
    flip: bool = False
    window: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()

    @classmethod
    def of(cls, config: ConfigDict) -> Self:
        """Reads `config.eval`. A model with GRC slides by default, as its reach is relative."""
        options = config.eval
        if not options.scales:
            raise InputError("eval.scales needs at least one ratio, such as (1.0,).")
        window = stride = ()
        wants_windows = config.model.backbone.grc_stages or options.window
        if options.mode == "slide" or (options.mode == "auto" and wants_windows):
            window = options.window or config.augment.crop_size
            stride = options.stride or tuple(max(2 * side // 3, 1) for side in window)
            if any(step > side for step, side in zip(stride, window, strict=True)):
                raise InputError(f"eval.stride {stride} leaves gaps between windows of {window}.")
        base_size = options.base_size or config.augment.base_size
        return cls(base_size, options.scales, options.flip, window, stride)

    def views(self, size: Size) -> list[View]:
        """The views of an image of this (height, width)."""
        views = []
        for scale in self.scales:
            scaled = scaled_size(size, self.base_size, scale)
            sides = self.window or tuple(map(padded_side, scaled))
            y, x = map(Axis, size, scaled, sides, self.stride or sides)
            views.append(View(y, x))
            if self.flip:
                views.append(View(y, dataclasses.replace(x, flipped=True)))
        return views


def stitch(views: Sequence[View], logits: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Labels [H, W] from each view's tiles' logits: the class of highest mean probability."""
    mosaics, downs, acrosses = [], [], []
    for view, tiles in zip(views, logits, strict=True):
        mosaics.append(view.mosaic(tiles))
        downs.append(_bands(view.vertical.stitching(tiles[0].shape[0])))
        acrosses.append(_bands(view.horizontal.stitching(tiles[0].shape[1])))
    labels = np.empty((views[0].vertical.original, views[0].horizontal.original), np.int32)
    for i, j in itertools.product(range(len(downs[0])), range(len(acrosses[0]))):
        total: np.ndarray | float = 0.0
        for mosaic, down, across in zip(mosaics, downs, acrosses, strict=True):
            (rows, vertical), (columns, horizontal) = down[i], across[j]
            scores = np.tensordot(vertical, horizontal @ mosaic[np.ix_(rows, columns)], axes=1)
            if len(views) > 1:
                scores = scipy.special.softmax(scores, axis=-1)
            total = total + scores
        labels[i * _BLOCK : (i + 1) * _BLOCK, j * _BLOCK : (j + 1) * _BLOCK] = np.argmax(total, -1)
    return labels


def _bands(matrix: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each block of rows, the columns that it uses and the matrix cut down to them."""
    blocks = [matrix[start : start + _BLOCK] for start in range(0, len(matrix), _BLOCK)]
    used = [np.flatnonzero(block.any(axis=0)) for block in blocks]
    return [(columns, block[:, columns]) for block, columns in zip(blocks, used, strict=True)]
