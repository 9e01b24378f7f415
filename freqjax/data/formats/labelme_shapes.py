"""labelme's shapes as COCO's polygons or run lengths."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from freqjax.data.decoding import decode_samples
from freqjax.data.geometry import Size
from freqjax.data.instance.masks import Rle, Runs, decode_rle, parse_mask
from freqjax.data.labels import labels_of
from freqjax.errors import InputError

Shape = dict[str, Any]

_LINE_WIDTH, _POINT_RADIUS = 10, 5  # In pixels, as labelme's own exports draw them.
_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_DRAWN = ("line", "linestrip", "mask")


def segmentation_of(shapes: Sequence[Shape], size: Size) -> list[list[float]] | Rle:
    """The union of `shapes`, in an image of this (height, width)."""
    try:
        drawn = [_draw(x, size) for x in shapes if x.get("shape_type") in _DRAWN]
        polygons = [
            _outline(x).ravel().tolist() for x in shapes if x.get("shape_type") not in _DRAWN
        ]
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError('has damaged "points" or a damaged "mask"; draw it again') from error
    if not drawn:
        return polygons
    if polygons:
        drawn.append(decode_rle(parse_mask(polygons, size).rle()))
    return Runs.of_array(np.logical_or.reduce(drawn)).rle()


def _outline(shape: Shape) -> np.ndarray:
    """The corners [V, 2] as (x, y)."""
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind in ("polygon", "oriented_rectangle"):
        return points
    if kind == "rectangle":
        (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
        return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
    if kind == "circle":
        return points[0] + np.linalg.norm(points[1] - points[0]) * _UNIT_CIRCLE
    if kind == "point":
        return points[0] + _POINT_RADIUS * _UNIT_CIRCLE
    raise InputError(f"has the shape_type {kind!r}, which is not read; draw it as a polygon")


def _draw(shape: Shape, size: Size) -> np.ndarray:
    """Booleans [H, W]. A "mask" is a PNG whose top left corner lies at the first point."""
    canvas, points = Image.new("1", size[::-1]), np.array(shape["points"], float)
    if shape["shape_type"] == "mask":
        patch = labels_of(decode_samples(base64.b64decode(shape["mask"]))) > 0
        canvas.paste(Image.fromarray(patch), (int(points[0, 0]), int(points[0, 1])))
    else:
        ImageDraw.Draw(canvas).line(points.ravel().tolist(), fill=1, width=_LINE_WIDTH)
    return np.asarray(canvas) > 0
