"""The one inference path, shared by validation, evaluation and `freqjax.load`."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from freqjax.data.coco.masks import Rle, decode_rle, encode_window
from freqjax.data.colour import normalise
from freqjax.data.geometry import Size, pad_to, resized_crop, scaled_size
from freqjax.models import Detections, MaskRCNN
from freqjax.models.anchors import padded_size
from freqjax.ops.dct import unfold_zigzag
from freqjax.ops.paste import paste_window
from freqjax.tasks.batching import Inputs, Tag, check_image, run_batched


@dataclasses.dataclass(frozen=True)
class Instances:
    """The N objects found in an image, in order of score.

    Attributes:
        boxes: float32 [N, 4] as (x0, y0, x1, y1), in the image's pixels.
        scores: float32 [N].
        classes: int32 [N], indices into the predictor's `class_names`.
        rles: Each mask as COCO's compressed run lengths.
        image_size: (H, W).
        overflow: More objects were found than `eval.max_detections` lets through.
    """

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    rles: list[Rle]
    image_size: Size
    overflow: bool

    def __len__(self) -> int:
        """N."""
        return len(self.rles)

    def mask(self, index: int) -> np.ndarray:
        """One object's booleans [H, W]."""
        return decode_rle(self.rles[index])

    @property
    def masks(self) -> np.ndarray:
        """All of them at once: booleans [N, H, W]."""
        return np.fromiter(map(decode_rle, self.rles), np.dtype((bool, self.image_size)), len(self))


@functools.partial(jax.jit, static_argnums=0)
def _forward(model: MaskRCNN, variables: Any, images: jax.Array, extents: jax.Array) -> Any:
    outputs: Any = model.apply(variables, normalise(images, extents), extents)
    found, masks = outputs
    return found, masks if model.has_dct_head else jax.nn.sigmoid(masks)


class Predictor:
    """Finds the objects in images of any size. An image's result does not depend on the others.

    Attributes:
        model: The Linen module.
        variables: Its variables.
        config: The run's config, whose `eval` section sets the protocol.
        class_names: The name of each class.
        category_ids: Its id in the training annotations.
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
        """`classes` are (name, id). Images are batched over every device of `mesh`."""
        self.model, self.variables, self.config = model, variables, config
        self.class_names, self.category_ids = zip(*classes, strict=True)
        self.short_side = config.eval.short_side or max(config.augment.short_sides)
        self.long_side = config.eval.long_side or config.augment.long_side
        self._mesh = mesh

    def __call__(self, images: np.ndarray | Sequence[np.ndarray]) -> Any:
        """RGB uint8 [H, W, 3] -> `Instances`. A list or a stack of images gives a list."""
        if not isinstance(images, list | tuple) and np.ndim(images) != 4:
            return self([np.asarray(images)])[0]
        found = dict(self.stream((np.asarray(image), n) for n, image in enumerate(images)))
        return [found[n] for n in range(len(images))]

    def stream(self, images: Iterable[tuple[np.ndarray, Tag]]) -> Iterator[tuple[Tag, Instances]]:
        """Turns (image, tag) into (tag, instances), in the order that images finish."""
        forward = functools.partial(_forward, self.model, self.variables)
        examples = (self._place(image, tag) for image, tag in images)
        batch_size = self.config.eval.batch_size
        for (tag, *sizes), outputs in run_batched(forward, examples, self._mesh, batch_size):
            yield tag, self._paste(*outputs, *sizes)

    def _place(self, image: np.ndarray, tag: Tag) -> tuple[Inputs, tuple[Tag, Size, Size]]:
        """Scales an image onto one of three canvases: square, wide or tall."""
        check_image(image)
        size = image.shape[0], image.shape[1]
        scaled = scaled_size(size, (self.long_side, self.short_side), 1)
        short, long = padded_size(sorted((self.short_side, self.long_side)))
        canvas = (short if scaled[0] <= short else long), (short if scaled[1] <= short else long)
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
