"""Masks as training holds them: S x S bits each, within the frame of the mask's own bounds."""

from collections.abc import Sequence

import cv2
import numpy as np

from freqjax.data import geometry
from freqjax.data.geometry import Size
from freqjax.data.instance.masks import Runs


def pack(masks: Sequence[Runs], side: int) -> tuple[np.ndarray, np.ndarray]:
    """G masks, none of them empty, as frames [G, 4] and bits [G, side, side / 8]."""
    frames = np.zeros((len(masks), 4), np.float32)
    packed = np.zeros((len(masks), side, side // 8), np.uint8)
    for index, runs in enumerate(masks):
        frames[index] = frame = runs.bounds()
        packed[index] = np.packbits(runs.crop(frame, side), axis=-1)
    return frames, packed


def unpack(frames: np.ndarray, packed: np.ndarray, size: Size) -> np.ndarray:
    """Booleans [G, H, W] for an image of `size`: each mask stretched over its frame."""
    masks = np.zeros((len(frames), *size), bool)
    for mask, frame, bits in zip(masks, frames, packed, strict=True):
        left, top = np.floor(frame[:2]).clip(0, size[::-1]).astype(int)
        right, bottom = np.ceil(frame[2:]).clip(0, size[::-1]).astype(int)
        if left < right and top < bottom:
            window = (bottom - top, right - left)
            to_image = geometry.crop_matrix(size, size, (top, left))
            to_cells = np.linalg.inv(_cells_to_image(frame, len(bits))) @ to_image
            mask[top:bottom, left:right] = _resample(np.unpackbits(bits, axis=-1), to_cells, window)
    return masks


def warp(
    frames: np.ndarray, packed: np.ndarray, matrix: np.ndarray, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Moves masks by a matrix [3, 3], into new tight frames. What lay beyond `size` is dropped."""
    new_frames, new_packed = np.zeros_like(frames), np.zeros_like(packed)
    side = packed.shape[1]
    for index, (frame, bits) in enumerate(zip(frames, packed, strict=True)):
        centres = np.linspace(frame[:2], frame[2:], 2 * side + 1)[1::2]
        in_columns, in_rows = ((centres >= 0) & (centres <= size[::-1])).T
        cells = np.unpackbits(bits, axis=-1) & in_rows[:, None] & in_columns
        if not cells.any():
            continue
        to_new = matrix @ _cells_to_image(frame, side)
        corners = geometry.move_points(_outer_corners(cells), to_new)
        new_frames[index] = *corners.min(axis=0), *corners.max(axis=0)
        to_cells = np.linalg.inv(to_new) @ _cells_to_image(new_frames[index], side)
        new_packed[index] = np.packbits(_resample(cells, to_cells, (side, side)), axis=-1)
    return new_frames, new_packed


def _cells_to_image(frame: np.ndarray, side: int) -> np.ndarray:
    """The matrix [3, 3] from a position among a mask's cells to the image's pixels."""
    x0, y0, x1, y1 = frame.tolist()
    return np.array([[(x1 - x0) / side, 0, x0], [0, (y1 - y0) / side, y0], [0, 0, 1]])


def _outer_corners(cells: np.ndarray) -> np.ndarray:
    """The (x, y) [N, 2] of the corners at both ends of each row. They span the convex hull."""
    rows = np.flatnonzero(cells.any(axis=1))
    ends = cells[rows].argmax(axis=1), cells.shape[1] - cells[rows, ::-1].argmax(axis=1)
    return np.concatenate([np.column_stack([x, y]) for x in ends for y in (rows, rows + 1)])


def _resample(cells: np.ndarray, to_cells: np.ndarray, size: Size) -> np.ndarray:
    """Reads zeros and ones bilinearly, with zeros around them, and cuts the result at a half."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = geometry.between_indices(to_cells)
    return cv2.warpAffine(cells * np.uint8(255), matrix, size[::-1], flags=flags) > 127
