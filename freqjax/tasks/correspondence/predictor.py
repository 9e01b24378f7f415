"""The one inference path, shared by validation, evaluation, prediction and `freqjax.load`."""

import dataclasses
import functools
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from freqjax import ops
from freqjax.data.colour import normalise
from freqjax.data.correspondence.augment import stretch
from freqjax.data.correspondence.lists import read_csv
from freqjax.data.correspondence.pair import outside
from freqjax.data.geometry import Size
from freqjax.errors import InputError
from freqjax.models import ANCNet
from freqjax.ops.transfer import spread_matches
from freqjax.tasks.batching import Inputs, Tag, run_batched
from freqjax.tasks.correspondence import report
from freqjax.tasks.files import Output, distinct
from freqjax.tasks.predicting import BasePredictor, Item, Rendered, is_single

_GRID = 5
_POINTS_AT_ONCE = 64  # Points go through in chunks of one shape, so their number compiles nothing.


@dataclasses.dataclass(frozen=True)
class Matches:
    """Where the target image's points lie in the source image. Pixels are each image's own.

    Attributes:
        volume: The scores [Hs, Ws, Ht, Wt, 1].
        source_size: The source's (height, width).
        target_size: The target's.
        input_size: That to which the network had both stretched.
        convention: That of `ops.transfer_keypoints`.
    """

    volume: np.ndarray
    source_size: Size
    target_size: Size
    input_size: Size
    convention: str

    def transfer(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The target's (x, y) [N, 2] -> the source's [N, 2], and a confidence [N]."""
        points, size = np.asarray(points, np.float32), self.input_size
        if points.ndim != 2 or points.shape[1] != 2:
            raise InputError(f"Points must be [N, 2] as (x, y), got {list(points.shape)}.")
        padded = np.zeros((len(points) // _POINTS_AT_ONCE + 1, 1, _POINTS_AT_ONCE, 2), np.float32)
        padded.reshape(-1, 2)[: len(points)] = points * np.divide(size, self.target_size)[::-1]
        transfer = functools.partial(
            ops.transfer_keypoints,
            self.volume[None],
            source_size=size,
            target_size=size,
            convention=self.convention,
        )
        moved, confidence = (
            np.hstack(parts)[0, : len(points)] for parts in zip(*map(transfer, padded), strict=True)
        )
        return moved * np.divide(self.source_size, size)[::-1], confidence

    def flow(self) -> tuple[np.ndarray, np.ndarray]:
        """For each target pixel, the (dx, dy) to its match [H, W, 2], and a confidence [H, W]."""
        matches, confidence = (np.asarray(x)[0] for x in ops.match_cells(self.volume[None]))
        return spread_matches(
            matches, confidence, self.volume.shape[:2], self.source_size, self.target_size
        )


@functools.partial(jax.jit, static_argnums=0)
def forward(model: ANCNet, variables: Any, source: jax.Array, target: jax.Array) -> Any:
    """Two batches of uint8 images -> the volume of scores."""
    return model.apply(variables, normalise(source), normalise(target), train=False)


class Predictor(BasePredictor):
    """Matches pairs of images of any size and class."""

    @property
    def size(self) -> Size:
        """The (height, width) to which images are stretched."""
        return self.config.eval.size or self.config.augment.size

    def __call__(self, source: Any, target: Any) -> Any:
        """Two RGB images [H, W, 3] or files -> `Matches`. Two lists or stacks give a list."""
        if is_single(source):
            return self._in_order([source], [target])[0]
        if len(source) != len(target):
            raise InputError(f"There are {len(source)} source images for {len(target)} targets.")
        return self._in_order(source, target)

    def stream(self, examples: Iterable[tuple[Any, Any, Tag]]) -> Iterator[tuple[Tag, Matches]]:
        """Turns (source, target, tag) into (tag, matches)."""
        run, options = functools.partial(forward, self.model, self.variables), self.config.eval
        inputs = (self._prepare(*example) for example in examples)
        for (tag, source, target), volume in run_batched(
            run, inputs, self._mesh, options.batch_size
        ):
            yield tag, Matches(volume, source, target, self.size, options.convention)

    def _prepare(self, source: Any, target: Any, tag: Tag) -> tuple[Inputs, tuple[Tag, Size, Size]]:
        source, target = self._pixels(source), self._pixels(target)
        inputs = stretch(source, self.size), stretch(target, self.size)
        return inputs, (tag, source.shape[:2], target.shape[:2])

    def _items(self, inputs: Sequence[Path], output: Output) -> dict[str, Item]:
        """Files two by two, or pair lists with or without the target's points."""
        if all(path.suffix.lower() == ".csv" for path in inputs):
            pairs = [
                pair
                for path in inputs
                for pair in read_csv(path.parent, path, labelled=False).pairs
            ]
            items = [Item((pair.source, pair.target), pair.points[:, 2:]) for pair in pairs]
        elif len(inputs) % 2 or any(path.is_dir() for path in inputs):
            raise InputError("Give images two by two as SOURCE TARGET, or a CSV file of pairs.")
        else:
            items = [Item(files) for files in zip(inputs[::2], inputs[1::2], strict=True)]
        names = distinct(["--".join(file.stem[:100] for file in item.files) for item in items])
        return dict(zip(names, items, strict=True))

    def _render(
        self, name: str, item: Item, images: Sequence[np.ndarray], result: Matches
    ) -> Rendered:
        """A pair that comes without points gets a grid of them."""
        flow, confidence = result.flow()
        archive = io.BytesIO()
        np.savez(archive, flow=flow, confidence=confidence)
        points = item.points
        if points is None or not len(points):
            points = (
                (np.indices((_GRID, _GRID)).reshape(2, -1).T + 0.5)
                / _GRID
                * result.target_size[::-1]
            )
        height, width = result.target_size
        for point in points[outside(points, height, width)]:
            raise InputError(
                f"The point {point.tolist()} lies outside the {width}x{height} {item.files[1]}; "
                "give (x, y) in the upright image's pixels"
            )
        moved, confidence = result.transfer(points)
        entry = {
            **dict(zip(("source_image", "target_image"), map(str, item.files), strict=True)),
            "target_points": points.tolist(),
            "source_points": moved.tolist(),
            "confidence": confidence.tolist(),
            "flow": f"flows/{name}.npz",
        }
        overlay = report.match_lines(images, (moved, points), 512)
        return entry, overlay, {entry["flow"]: archive.getvalue()}

    def _summary(self, entries: list[dict[str, Any]]) -> dict[str, Any]:
        return {"pairs": entries}
