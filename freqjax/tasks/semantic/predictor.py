"""The one inference path, shared by validation, evaluation, prediction and `freqjax.load`."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from freqjax.data.colour import normalise
from freqjax.data.images import encode_mask
from freqjax.models import Segmenter
from freqjax.tasks.batching import Inputs, Tag, run_batched
from freqjax.tasks.predicting import BasePredictor, Item, Rendered, is_single
from freqjax.tasks.semantic import report
from freqjax.tasks.semantic.stitching import Stitcher
from freqjax.tasks.semantic.views import Protocol, tiles_by_height


@functools.partial(jax.jit, static_argnums=0)
def forward(model: Segmenter, variables: Any, tiles: jax.Array, extents: jax.Array) -> jax.Array:
    """Padded uint8 [B, H, W, 3] and each one's (height, width) -> logits at the head's stride."""
    outputs: Any = model.apply(variables, normalise(tiles, extents), train=False)
    return outputs["logits"]


class Predictor(BasePredictor):
    """Labels images of any size."""

    def __call__(self, images: Any) -> Any:
        """RGB [H, W, 3] or a file -> int32 labels [H, W]. A stack gives a stack, a list a list."""
        if is_single(images):
            return self._in_order([images])[0]
        labels = self._in_order(images)
        return labels if isinstance(images, list | tuple) else np.stack(labels)

    def stream(self, examples: Iterable[tuple[Any, Tag]]) -> Iterator[tuple[Tag, np.ndarray]]:
        """Turns (image, tag) into (tag, labels), in the order that images finish."""
        run = functools.partial(forward, self.model, self.variables)
        tiles = run_batched(run, self._tiles(examples), self._mesh, self.config.eval.batch_size)
        for (tag, stitcher, view), logits in tiles:
            if stitcher.add(view, logits):
                yield tag, stitcher.labels

    def _tiles(
        self, examples: Iterable[tuple[Any, Tag]]
    ) -> Iterator[tuple[Inputs, tuple[Tag, Stitcher, int]]]:
        protocol = Protocol.of(self.config)
        for given, tag in examples:
            image = self._pixels(given)
            views = protocol.views((image.shape[0], image.shape[1]))
            stitcher = Stitcher(views)
            for index, pixels, extent in tiles_by_height(views, image):
                yield (pixels, np.array(extent, np.int32)), (tag, stitcher, index)

    def _render(
        self, name: str, item: Item, images: Sequence[np.ndarray], result: np.ndarray
    ) -> Rendered:
        entry = {"file_name": str(item.files[0]), "mask": f"masks/{name}.png"}
        overlay = report.overlay(images[0], result, self.class_names)
        return entry, overlay, {entry["mask"]: encode_mask(result)}

    def _summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        return {"class_names": self.class_names, "images": entries}
