"""Anchor boxes, in the order of a pyramid's cells: level, row, column, then shape."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

STRIDES = (4, 8, 16, 32, 64)  # Of the usual pyramid: four levels of the backbone and one more.


@dataclasses.dataclass(frozen=True)
class Anchors:
    """Boxes centred on each cell's top-left corner, as in detectron2.

    Attributes:
        size: The square root of an anchor's area at stride 4. It doubles with the stride.
        ratios: Height over width of each shape.
    """

    size: float = 32
    ratios: Sequence[float] = (0.5, 1.0, 2.0)

    def on(
        self, grids: Sequence[Sequence[int]], strides: Sequence[int] = STRIDES
    ) -> list[jax.Array]:
        """For each level's (H, W), its anchors [H * W * shapes, 4]."""
        roots = np.sqrt(self.ratios)[:, None]
        shapes = np.hstack([-1 / roots, -roots, 1 / roots, roots]) * self.size / STRIDES[0] / 2
        levels = []
        for (height, width), stride in zip(grids, strides, strict=True):
            ys, xs = jnp.indices((height, width), jnp.float32).reshape(2, -1, 1) * stride
            centres = jnp.stack([xs, ys, xs, ys], axis=-1)
            levels.append((centres + (shapes * stride).astype(np.float32)[None]).reshape(-1, 4))
        return levels


def padded_size(size: Sequence[int], multiple: int = 32) -> tuple[int, int]:
    """Both sides rounded up to a `multiple`."""
    first, second = (-(-int(side) // multiple) * multiple for side in size)
    return first, second


def on_image(anchors: jax.Array, extent: jax.Array, strides: Sequence[int]) -> jax.Array:
    """Which anchors [A, 4] lie on an image of this (height, width), as booleans [A].

    The image counts as padded to the backbone's coarsest stride, the last but one of the pyramid's
    `strides`. Anchors on the rest of a larger canvas are neither proposed nor trained on.
    """
    limit = -(-extent[::-1] // strides[-2]) * strides[-2]
    return ((anchors[:, :2] + anchors[:, 2:]) / 2 < limit[None] - 1).all(axis=-1)
