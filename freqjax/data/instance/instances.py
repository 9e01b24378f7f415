"""What the detector finds in an image."""

import dataclasses

import numpy as np

from freqjax.data.geometry import Size
from freqjax.data.instance.masks import Rle, decode_rle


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
