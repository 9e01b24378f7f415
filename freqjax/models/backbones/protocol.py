"""What a backbone provides, and how an image of any size is made to fit one."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp

from freqjax import ops

USUAL_STRIDES = (4, 8, 16, 32)


@runtime_checkable
class Backbone(Protocol):
    """A Linen module from images with any number of bands to feature maps.

    A `path` names a parameter inside the backbone, such as ("layer1_0", "conv1", "kernel").
    """

    @property
    def strides(self) -> tuple[int, ...]:
        """For each map, finest first, the distance in pixels between its cells."""

    @property
    def size_multiple(self) -> int:
        """The images' height and width must be multiples of this."""

    def __call__(self, images: jax.Array, *, train: bool) -> list[jax.Array]:
        """Normalised [B, H, W, C] -> a map [B, ceil(H / s), ceil(W / s), F] for each stride s."""

    def is_frozen(self, path: Sequence[str]) -> bool:
        """Whether the optimiser must leave a parameter alone, weight decay included."""

    def layers_above(self, path: Sequence[str]) -> int | None:
        """The number of blocks between a parameter and the top, for layer-wise rate decay.

        It is None for a part that has no pretrained weights, which trains at the head's rate.
        """


def strides_of(backbone: object) -> tuple[int, ...]:
    """Its `strides`. The networks also take a plain module, and assume the usual ones for it."""
    return tuple(getattr(backbone, "strides", USUAL_STRIDES))


def stretch_to_fit(images: jax.Array, backbone: object) -> jax.Array:
    """Resizes [B, H, W, C] to the nearest size that the backbone takes.

    Its maps then cover the whole image and nothing else, which padding would not give.
    """
    multiple = _size_multiple(backbone)
    size = tuple(max(round(side / multiple), 1) * multiple for side in images.shape[1:3])
    return images if size == images.shape[1:3] else ops.resize(images, size)


def pad_to_fit(images: jax.Array, backbone: object) -> jax.Array:
    """Pads the bottom and right of [B, H, W, C] to a size that the backbone takes.

    Every pixel keeps its coordinates, which stretching would not give.
    """
    below, right = (-side % _size_multiple(backbone) for side in images.shape[1:3])
    return jnp.pad(images, [(0, 0), (0, below), (0, right), (0, 0)]) if below or right else images


def _size_multiple(backbone: object) -> int:
    return getattr(backbone, "size_multiple", 1)
