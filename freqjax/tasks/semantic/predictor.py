"""The one inference path, shared by validation, evaluation and `freqjax.load`."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from freqjax.data.colour import normalise
from freqjax.data.geometry import Size
from freqjax.errors import InputError
from freqjax.models import Segmenter
from freqjax.tasks.semantic.views import Protocol, View, stitch

Tag = TypeVar("Tag")


@dataclasses.dataclass
class _Job:
    """An image whose tiles are under way. `logits` gathers them, view by view."""

    tag: Any
    views: list[View]
    logits: list[list[np.ndarray]]
    outstanding: int


@dataclasses.dataclass
class _Tile:
    job: _Job
    view: int
    pixels: np.ndarray
    extent: Size


@functools.partial(jax.jit, static_argnums=0)
def _forward(model: Segmenter, variables: Any, tiles: jax.Array, extents: jax.Array) -> jax.Array:
    outputs: Any = model.apply(variables, normalise(tiles, extents), train=False)
    return outputs["logits"]


class Predictor:
    """Labels images of any size. An image's result does not depend on the others.

    Attributes:
        model: The Linen module.
        variables: Its variables.
        config: The run's config, whose `eval` section sets the protocol.
        class_names: The name of each label.
    """

    def __init__(
        self,
        model: Segmenter,
        variables: dict[str, Any],
        config: ConfigDict,
        class_names: tuple[str, ...],
        mesh: Mesh,
    ) -> None:
        """Tiles are batched over every device of `mesh`."""
        self.model, self.variables = model, variables
        self.config, self.class_names = config, class_names
        self._mesh = mesh

    def __call__(self, images: np.ndarray | Sequence[np.ndarray]) -> Any:
        """RGB uint8 [H, W, 3] -> int32 labels [H, W]. A stack gives a stack, and a list a list."""
        if not isinstance(images, list | tuple):
            array = np.asarray(images)
            return np.stack(self(list(array))) if array.ndim == 4 else self([array])[0]
        labels = dict(self.stream((np.asarray(image), n) for n, image in enumerate(images)))
        return [labels[n] for n in range(len(images))]

    def stream(self, images: Iterable[tuple[np.ndarray, Tag]]) -> Iterator[tuple[Tag, np.ndarray]]:
        """Turns (image, tag) into (tag, labels), in the order that images finish."""
        for tile, logits in self._logits(self._batches(self._tiles(images))):
            job = tile.job
            job.logits[tile.view].append(logits)
            job.outstanding -= 1
            if job.outstanding == 0:
                yield job.tag, stitch(job.views, job.logits)

    @property
    def _batch_size(self) -> int:
        return -(-self.config.eval.batch_size // self._mesh.size) * self._mesh.size

    def _tiles(self, images: Iterable[tuple[np.ndarray, Any]]) -> Iterator[_Tile]:
        protocol = Protocol.of(self.config)
        for image, tag in images:
            if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
                raise InputError(
                    f"An image must be RGB uint8 [H, W, 3], got {image.dtype}{list(image.shape)}."
                )
            views = protocol.views((image.shape[0], image.shape[1]))
            count = sum(len(view.vertical.starts) * len(view.horizontal.starts) for view in views)
            job = _Job(tag, views, [[] for _ in views], count)
            for index, view in enumerate(views):
                for pixels, extent in view.tiles(image):
                    yield _Tile(job, index, pixels, extent)

    def _batches(self, tiles: Iterable[_Tile]) -> Iterator[list[_Tile]]:
        """Groups tiles by shape, keeping their order within a shape."""
        waiting: dict[tuple[int, ...], list[_Tile]] = collections.defaultdict(list)
        for tile in tiles:
            waiting[tile.pixels.shape].append(tile)
            if len(waiting[tile.pixels.shape]) == self._batch_size:
                yield waiting.pop(tile.pixels.shape)
        yield from waiting.values()

    def _logits(self, batches: Iterable[list[_Tile]]) -> Iterator[tuple[_Tile, np.ndarray]]:
        """Keeps the device one batch ahead of the host."""
        sharding = NamedSharding(self._mesh, PartitionSpec(self._mesh.axis_names))
        earlier: list[_Tile] = []
        result: Any = []
        for batch in batches:
            full = batch + batch[:1] * (self._batch_size - len(batch))
            arrays = (
                np.stack([t.pixels for t in full]),
                np.array([t.extent for t in full], np.int32),
            )
            started = _forward(self.model, self.variables, *jax.device_put(arrays, sharding))
            yield from zip(earlier, np.asarray(result), strict=False)
            earlier, result = batch, started
        yield from zip(earlier, np.asarray(result), strict=False)
