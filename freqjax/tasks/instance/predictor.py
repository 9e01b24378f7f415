"""The one inference path, shared by validation, evaluation, prediction and `freqjax.load`."""

import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from freqjax.data.colour import normalise
from freqjax.data.geometry import Size, pad_to, resized_crop, scaled_size
from freqjax.data.instance.masks import encode_window, rle_area
from freqjax.models import Detections, MaskRCNN
from freqjax.models.anchors import padded_size
from freqjax.ops.dct import unfold_zigzag
from freqjax.ops.paste import paste_window
from freqjax.tasks import display
from freqjax.tasks.batching import Inputs, Tag, run_batched
from freqjax.tasks.instance import report
from freqjax.tasks.instance.instances import Instances
from freqjax.tasks.predicting import BasePredictor, Item, Rendered, is_single

_log = logging.getLogger(__name__)


def sides_for_inference(config: ConfigDict) -> tuple[int, int]:
    """The short side that images are scaled to, and the limit on the long one."""
    short = config.eval.short_side or max(config.augment.short_sides)
    return short, config.eval.long_side or config.augment.long_side


def canvas_for(scaled: Sequence[int], sides: tuple[int, int]) -> Size:
    """The square, wide or tall canvas of an image that is scaled to these `sides`."""
    short, long = padded_size(sorted(sides))
    return (short if scaled[0] <= short else long), (short if scaled[1] <= short else long)


@functools.partial(jax.jit, static_argnums=0)
def forward(model: MaskRCNN, variables: Any, images: jax.Array, extents: jax.Array) -> Any:
    """Padded uint8 images -> detections, and their DCT vectors or grids of probabilities."""
    outputs: Any = model.apply(variables, normalise(images, extents), extents)
    found, masks = outputs
    return found, masks if model.has_dct_head else jax.nn.sigmoid(masks)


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
        config: ConfigDict,
        classes: Sequence[tuple[str, int | str]],
        mesh: Mesh,
    ) -> None:
        """`classes` are (name, id)."""
        names, self.category_ids = zip(*classes, strict=True)
        super().__init__(model, variables, config, names, mesh)
        self.short_side, self.long_side = sides_for_inference(config)

    def __call__(self, images: Any) -> Any:
        """RGB [H, W, 3] or a file -> `Instances`. A list or a stack of images gives a list."""
        return self._in_order([images])[0] if is_single(images) else self._in_order(images)

    def stream(self, examples: Iterable[tuple[Any, Tag]]) -> Iterator[tuple[Tag, Instances]]:
        """Turns (image, tag) into (tag, instances), in the order that images finish."""
        run = functools.partial(forward, self.model, self.variables)
        placed = (self._place(self._pixels(image), tag) for image, tag in examples)
        for (tag, *sizes), outputs in run_batched(
            run, placed, self._mesh, self.config.eval.batch_size
        ):
            yield tag, self._paste(*outputs, *sizes)

    def _render(
        self, name: str, item: Item, images: Sequence[np.ndarray], result: Instances
    ) -> Rendered:
        height, width = result.image_size
        results = report.as_results(result, 0, self.category_ids)
        side = min(max(height, width), display.OVERLAY_SIDE)
        entry = {
            "file_name": str(item.files[0]),
            "height": height,
            "width": width,
            "overflow": result.overflow,
            "results": results,
        }
        categories = dict(zip(self.category_ids, self.class_names, strict=True))
        return entry, report.overlay(images[0], results, categories, side), {}

    def _summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """A COCO annotation file whose annotations also have scores."""
        annotations: list[dict[str, Any]] = []
        for number, entry in enumerate(entries, start=1):
            entry["id"] = number
            for result in entry.pop("results"):
                known = {"id": len(annotations) + 1, "image_id": number, "iscrowd": 0}
                annotations.append(result | known | {"area": rle_area(result["segmentation"])})
        if full := sum(entry["overflow"] for entry in entries):
            _log.warning("%d images have more objects than eval.max_detections lets through", full)
        categories = [
            {"id": key, "name": name}
            for key, name in zip(self.category_ids, self.class_names, strict=True)
        ]
        return {"categories": categories, "images": entries, "annotations": annotations}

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
