"""The one inference path, shared by validation, evaluation and `freqjax.load`."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from freqjax.data.colour import normalise
from freqjax.models import Segmenter
from freqjax.tasks.batching import Inputs, Tag, check_image, run_batched
from freqjax.tasks.semantic.views import Protocol, View, stitch


@dataclasses.dataclass
class _Job:
    """An image whose tiles are under way. `logits` gathers them, view by view."""

    tag: Any
    views: list[View]
    logits: list[list[np.ndarray]]
    outstanding: int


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
        forward = functools.partial(_forward, self.model, self.variables)
        tiles = run_batched(forward, self._tiles(images), self._mesh, self.config.eval.batch_size)
        for (job, view), logits in tiles:
            job.logits[view].append(logits)
            job.outstanding -= 1
            if job.outstanding == 0:
                yield job.tag, stitch(job.views, job.logits)

    def _tiles(
        self, images: Iterable[tuple[np.ndarray, Any]]
    ) -> Iterator[tuple[Inputs, tuple[_Job, int]]]:
        protocol = Protocol.of(self.config)
        for image, tag in images:
            check_image(image)
            views = protocol.views((image.shape[0], image.shape[1]))
            count = sum(len(view.vertical.starts) * len(view.horizontal.starts) for view in views)
            job = _Job(tag, views, [[] for _ in views], count)
            for index, view in enumerate(views):
                for pixels, extent in view.tiles(image):
                    yield (pixels, np.array(extent, np.int32)), (job, index)
