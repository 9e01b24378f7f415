"""From tiles' logits to an image's labels, holding only a few rows of tiles at a time."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
import scipy.special

from freqjax.tasks.semantic.views import View

_BLOCK = 128  # Side of the squares in which labels are computed.

Band = tuple[np.ndarray, np.ndarray]  # The cells that a block reads, and its matrix over them.


class _Mosaic:
    """One view's logits side by side, as lines [columns * w, K] of cells."""

    def __init__(self, view: View, height: int, width: int) -> None:
        self.down = _bands(view.vertical.stitching(height))
        self.across = _bands(view.horizontal.stitching(width))
        firsts = [rows[0] for rows, _ in self.down]
        self._needed_from = np.minimum.accumulate(firsts[::-1])[::-1]  # For each row of blocks.
        self.lines: dict[int, np.ndarray] = {}
        self.received = 0
        self._columns = len(view.horizontal.starts)
        self._row: list[np.ndarray] = []

    def add(self, logits: np.ndarray) -> None:
        self._row.append(logits)
        if len(self._row) == self._columns:
            self.lines.update(enumerate(np.concatenate(self._row, axis=1), self.received))
            self.received += len(logits)
            self._row = []

    def scores(self, block_row: int, block_column: int) -> np.ndarray:
        (rows, vertical), (columns, horizontal) = self.down[block_row], self.across[block_column]
        cells = np.stack([self.lines[row][columns] for row in rows])
        return np.tensordot(vertical, horizontal @ cells, axes=1)

    def forget_before(self, block_row: int) -> None:
        first = self._needed_from[block_row] if block_row < len(self.down) else self.received
        self.lines = {row: line for row, line in self.lines.items() if row >= first}


class Stitcher:
    """Labels each pixel with the class of highest mean probability over the views.

    Attributes:
        result: int32 labels [H, W], or those probabilities [H, W, K], once `add` returns True.
    """

    def __init__(self, views: Sequence[View], probabilities: int = 0) -> None:
        """All views are of one image. `probabilities` is K, or 0 for labels."""
        size = views[0].vertical.original, views[0].horizontal.original
        self.result: np.ndarray = (
            np.empty((*size, probabilities), np.float32)
            if probabilities
            else np.empty(size, np.int32)
        )
        self._views, self._next = views, 0
        self._mosaics: dict[int, _Mosaic] = {}
        self._missing = sum(
            len(view.vertical.starts) * len(view.horizontal.starts) for view in views
        )

    def add(self, view: int, logits: np.ndarray) -> bool:
        """Takes a view's next tile [h, w, K], row by row. Returns whether it was the last."""
        if view not in self._mosaics:
            self._mosaics[view] = _Mosaic(self._views[view], *logits.shape[:2])
        self._mosaics[view].add(logits)
        while self._can_label():
            self._label_a_row_of_blocks()
        self._missing -= 1
        return not self._missing

    def _can_label(self) -> bool:
        if len(self._mosaics) < len(self._views) or self._next * _BLOCK >= len(self.result):
            return False
        return all(
            mosaic.down[self._next][0][-1] < mosaic.received for mosaic in self._mosaics.values()
        )

    def _label_a_row_of_blocks(self) -> None:
        mosaics = [self._mosaics[view] for view in range(len(self._views))]
        strip = self.result[self._next * _BLOCK : (self._next + 1) * _BLOCK]
        for column in range(len(mosaics[0].across)):
            scores = [mosaic.scores(self._next, column) for mosaic in mosaics]
            if len(scores) > 1 or strip.ndim == 3:
                scores = [scipy.special.softmax(part, axis=-1) for part in scores]
            total = sum(scores[1:], scores[0])
            block = total / len(scores) if strip.ndim == 3 else total.argmax(-1)
            strip[:, column * _BLOCK : (column + 1) * _BLOCK] = block
        self._next += 1
        for mosaic in mosaics:
            mosaic.forget_before(self._next)


def _bands(matrix: scipy.sparse.csr_array) -> list[Band]:
    """For each block of rows, the columns that it uses and the matrix cut down to them."""
    bands = []
    for start in range(0, matrix.shape[0], _BLOCK):
        block = matrix[start : start + _BLOCK].tocoo()
        columns, places = np.unique(block.col, return_inverse=True)
        dense = np.zeros((block.shape[0], len(columns)), np.float32)
        dense[block.row, places] = block.data
        bands.append((columns, dense))
    return bands
