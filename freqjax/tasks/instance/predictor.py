"""The one inference path, shared by validation, evaluation, prediction and `freqjax.load`."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from freqjax.data.geometry import Size, pad_to, resized_crop, scaled_size
from freqjax.data.instance.instances import Instances
from freqjax.data.instance.masks import encode_window
from freqjax.data.record import DataRecord
from freqjax.models import Detections, MaskRCNN
from freqjax.models.anchors import padded_size
from freqjax.ops.dct import unfold_zigzag
from freqjax.ops.paste import paste_window
from freqjax.reporting.instance import CocoWriter
from freqjax.tasks.batching import Inputs, Tag, run_batched
from freqjax.tasks.predicting import BasePredictor, Network, is_single


def canvas_for(scaled: Sequence[int], sides: tuple[int, int]) -> Size:
    """The square, wide or tall canvas of an image that is scaled to these `sides`."""
    short, long = padded_size(sorted(sides))
    return (short if scaled[0] <= short else long), (short if scaled[1] <= short else long)


@functools.partial(jax.jit, static_argnums=0)
def forward(network: Network, variables: Any, images: jax.Array, extents: jax.Array) -> Any:
    """Padded images -> detections, and their DCT vectors or grids of probabilities."""
    found, masks = network.model.apply(variables, network.bands.normalise(images, extents), extents)
    return found, masks if network.model.has_dct_head else jax.nn.sigmoid(masks)


class Predictor(BasePredictor):
    """Finds the objects in images of any size.

    Attributes:
        category_ids: Each class's id in the training annotations.
        short_side: Images are scaled to it, unless their other side would pass `long_side`.
    """

    def __init__(
        self,
        model: MaskRCNN,
        variables: dict[str, Any],
        record: DataRecord,
        mesh: Mesh,
        batch_size: int,
        sides: tuple[int, int],
    ) -> None:
        """`sides` are the short side and the long one."""
        super().__init__(model, variables, record, mesh, batch_size)
        self.category_ids = tuple(record.category_ids)
        self.short_side, self.long_side = sides

    def __call__(self, images: Any) -> Any:
        """An image [H, W, C] or a file -> `Instances`. A list or a stack of them gives a list."""
        return self._in_order([images])[0] if is_single(images) else self._in_order(images)

    def stream(self, examples: Iterable[tuple[np.ndarray, Tag]]) -> Iterator[tuple[Tag, Instances]]:
        """Turns (image, tag) into (tag, instances), in the order that images finish."""
        run = functools.partial(forward, self._network, self.variables)
        placed = (self._place(image, tag) for image, tag in examples)
        for (tag, *sizes), outputs in run_batched(run, placed, self._mesh, self._batch_size):
            yield tag, self._paste(*outputs, *sizes)

    def _writer(self) -> CocoWriter:
        return CocoWriter(dict(zip(self.category_ids, self.class_names, strict=True)))

    def _place(self, image: np.ndarray, tag: Tag) -> tuple[Inputs, tuple[Tag, Size, Size]]:
        """Scales an image onto one of three canvases: square, wide or tall."""
        size = image.shape[0], image.shape[1]
        scaled = scaled_size(size, (self.long_side, self.short_side), 1)
        canvas = canvas_for(scaled, (self.short_side, self.long_side))
        pixels = pad_to(resized_crop(image, scaled, (0, 0), scaled), canvas)
        return (pixels, np.array(scaled, np.int32)), (tag, size, scaled)

    def _paste(self, found: Detections, masks: np.ndarray, size: Size, scaled: Size) -> Instances:
        """Each mask is drawn within its box alone, and goes from there to run lengths."""
        valid = np.asarray(found.valid)
        boxes = np.asarray(found.boxes)[valid] * np.tile(np.divide(size, scaled)[::-1], 2)
        boxes = boxes.clip(0, size[::-1] * 2).astype(np.float32)
        if self.model.has_dct_head:
            spectra, basis = unfold_zigzag(masks[valid], self.model.mask_size)
        else:
            spectra, basis = masks[valid], np.eye(masks.shape[-1], dtype=np.float32)
        rles = [
            encode_window(*paste_window(spectrum, basis, box, size), size)
            for spectrum, box in zip(spectra, boxes, strict=True)
        ]
        scores, classes = np.asarray(found.scores)[valid], np.asarray(found.classes)[valid]
        return Instances(boxes, scores, classes, rles, size, bool(found.overflow))
