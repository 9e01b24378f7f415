"""How an image is cut into fixed-shape tiles, and how their logits map to its pixels.

Upsampling a tile's logits, averaging where tiles overlap, undoing a flip and resizing to the
original are all linear and separable. One sparse matrix for each axis therefore takes the mosaic of
low-resolution logits straight to the image's pixels, with nothing to compile.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

from freqjax.data.geometry import Size, pad_to, scaled_crop, scaled_size
from freqjax.ops.resize import interpolation_taps

WHOLE_PIXELS = 2**23  # Unless told otherwise, a larger view is cut into windows.
_LARGE_WINDOW, _LARGE_STRIDE = (1024, 1024), (896, 896)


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

    def stitching(self, cells: int) -> scipy.sparse.csr_array:
        """The matrix [original, tiles * cells] from the logits' cells to the image's pixels."""
        starts = self.starts
        upsample = _resizing(cells, self.side)[: self.extent]
        pixels = np.add.outer(starts, np.arange(self.extent)).ravel()  # Of each tile in turn.
        shares = 1 / np.bincount(pixels)[pixels]
        rows = self.length - 1 - pixels if self.flipped else pixels
        average = scipy.sparse.csr_array((shares, (rows, np.arange(len(pixels)))))
        tiles = scipy.sparse.kron(scipy.sparse.identity(len(starts)), upsample, format="csr")
        return (_resizing(self.length, self.original) @ average @ tiles).astype(np.float32)


def _resizing(source: int, target: int) -> scipy.sparse.csr_array:
    """Bilinear interpolation as a matrix [target, source]."""
    pixels, weights = interpolation_taps(source, target)
    places = np.indices(pixels.shape)[1].ravel(), pixels.ravel()
    return scipy.sparse.csr_array((weights.ravel(), places), shape=(target, source))


@dataclasses.dataclass(frozen=True)
class View:
    """An image at one scale, perhaps mirrored, as a grid of tiles."""

    vertical: Axis
    horizontal: Axis

    def tiles(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, Size]]:
        """Each padded tile and its extent, row by row. A flipped view takes the mirror image."""
        y, x = self.vertical, self.horizontal
        extent = y.extent, x.extent
        for corner in itertools.product(y.starts, x.starts):
            tile = scaled_crop(image, (y.length, x.length), corner, extent, nearest=False)
            yield pad_to(tile, (y.side, x.side)), extent


def tiles_by_height(
    views: Sequence[View], image: np.ndarray
) -> Iterator[tuple[int, np.ndarray, Size]]:
    """Each tile with its view's index and its extent. All views move down the image together."""
    mirrored = (
        np.ascontiguousarray(image[:, ::-1])
        if any(view.horizontal.flipped for view in views)
        else image
    )
    streams = [
        view.tiles(mirrored if view.horizontal.flipped else np.ascontiguousarray(image))
        for view in views
    ]
    rows = [
        (top / view.vertical.length, index)
        for index, view in enumerate(views)
        for top in view.vertical.starts
    ]
    for _, index in sorted(rows):
        for tile, extent in itertools.islice(streams[index], len(views[index].horizontal.starts)):
            yield index, tile, extent


@dataclasses.dataclass(frozen=True)
class Tiling:
    """Which views to take. They depend on the image's size alone.

    Attributes:
        base_size: The long and short side that an image fits at scale 1; () for its own size.
        scales: Ratios to average over.
        flip: Also average over mirror images.
        window: (height, width) of sliding windows; () for whole images.
        stride: Their distance.
        always_whole: Without a window, do not slide over a very large image either.
        multiple: If not 0, each side is stretched up to a multiple of this, in place of padding.
    """

    base_size: tuple[int, ...] = ()
    scales: tuple[float, ...] = (1.0,)
    flip: bool = False
    window: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    always_whole: bool = False
    multiple: int = 0

    def tile_shapes(self, size: Size) -> frozenset[Size]:
        """The shapes that the network is compiled for, to label an image of this size."""
        return frozenset((view.vertical.side, view.horizontal.side) for view in self.views(size))

    def views(self, size: Size) -> list[View]:
        """The views of an image of this (height, width)."""
        views = []
        for scale in self.scales:
            scaled = scaled_size(size, self.base_size, scale)
            if self.multiple:
                scaled = (
                    scaled[0] + -scaled[0] % self.multiple,
                    scaled[1] + -scaled[1] % self.multiple,
                )
            sides = self.window or (scaled if self.multiple else tuple(map(padded_side, scaled)))
            strides = self.stride
            if not (self.window or self.always_whole) and scaled[0] * scaled[1] > WHOLE_PIXELS:
                sides, strides = _LARGE_WINDOW, _LARGE_STRIDE
            y, x = map(Axis, size, scaled, sides, strides or sides)
            views.append(View(y, x))
            if self.flip:
                views.append(View(y, dataclasses.replace(x, flipped=True)))
        return views
