"""The one inference path, shared by validation, evaluation, prediction and `freqjax.load`."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from freqjax.data.record import DataRecord
from freqjax.errors import InputError
from freqjax.reporting.semantic import MaskWriter
from freqjax.tasks.batching import Inputs, Tag, run_batched
from freqjax.tasks.predicting import BasePredictor, Network, is_single
from freqjax.tasks.semantic.stitching import Stitcher
from freqjax.tasks.semantic.views import Tiling, tiles_by_height


def named_outputs(outputs: Any) -> Mapping[str, jax.Array]:
    """A model's outputs as a dict with "logits"."""
    if isinstance(outputs, jax.Array):
        return {"logits": outputs}
    if not isinstance(outputs, Mapping) or "logits" not in outputs:
        got = (
            f"the keys {list(outputs)}" if isinstance(outputs, Mapping) else type(outputs).__name__
        )
        raise InputError(f'The model must return logits, or a dict with "logits"; got {got}.')
    return outputs


@functools.partial(jax.jit, static_argnums=0)
def forward(network: Network, variables: Any, tiles: jax.Array, extents: jax.Array) -> jax.Array:
    """Padded [B, H, W, C] and each one's (height, width) -> logits at the head's stride."""
    outputs = network.model.apply(variables, network.bands.normalise(tiles, extents), train=False)
    return named_outputs(outputs)["logits"].astype(jnp.float32)


class Predictor(BasePredictor):
    """Labels images of any size.

    Attributes:
        tiling: How each image is scaled and cut up for the model.
    """

    def __init__(
        self,
        model: Any,
        variables: dict[str, Any],
        record: DataRecord,
        mesh: Mesh,
        batch_size: int,
        tiling: Tiling,
    ) -> None:
        """`batch_size` counts tiles."""
        super().__init__(model, variables, record, mesh, batch_size)
        self.tiling = tiling

    def __call__(self, images: Any) -> Any:
        """An image [H, W, C] or a file -> int32 labels [H, W]. A stack or a list gives the same."""
        return self._each(images, self.stream)

    def probabilities(self, images: Any) -> Any:
        """As a call, but gives each class's probability: float32 [H, W, K]."""
        return self._each(images, functools.partial(self.stream, probabilities=True))

    def stream(
        self, examples: Iterable[tuple[np.ndarray, Tag]], *, probabilities: bool = False
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """Turns (image, tag) into (tag, labels), in the order that images finish."""
        run = functools.partial(forward, self._network, self.variables)
        tiles = self._tiles(examples, len(self.class_names) if probabilities else 0)
        for (tag, stitcher, view), logits in run_batched(run, tiles, self._mesh, self._batch_size):
            if stitcher.add(view, logits):
                yield tag, stitcher.result

    def _each(self, images: Any, stream: Any) -> Any:
        if is_single(images):
            return self._in_order([images], stream=stream)[0]
        results = self._in_order(images, stream=stream)
        return results if isinstance(images, list | tuple) else np.stack(results)

    def _tiles(
        self, examples: Iterable[tuple[np.ndarray, Tag]], probabilities: int
    ) -> Iterator[tuple[Inputs, tuple[Tag, Stitcher, int]]]:
        for image, tag in examples:
            views = self.tiling.views((image.shape[0], image.shape[1]))
            stitcher = Stitcher(views, probabilities)
            for index, pixels, extent in tiles_by_height(views, image):
                yield (pixels, np.array(extent, np.int32)), (tag, stitcher, index)

    def _writer(self) -> MaskWriter:
        return MaskWriter(self.class_names)
