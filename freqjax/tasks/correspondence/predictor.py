"""The one inference path, shared by validation, evaluation, prediction and `freqjax.load`."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from freqjax import ops
from freqjax.data.correspondence.augment import stretch
from freqjax.data.geometry import Size
from freqjax.data.record import DataRecord
from freqjax.errors import InputError
from freqjax.ops.transfer import spread_matches
from freqjax.reporting.correspondence import MatchWriter
from freqjax.tasks.batching import Tag, run_batched
from freqjax.tasks.predicting import BasePredictor, Network, is_single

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


def as_volume(scores: Any) -> jax.Array:
    """A model's output as float32 [B, Hs, Ws, Ht, Wt, 1]."""
    shape = getattr(scores, "shape", ())
    if len(shape) < 5 or shape[5:] not in ((), (1,)):
        got = list(shape) or type(scores).__name__
        raise InputError(f"The model must return scores [B, Hs, Ws, Ht, Wt], got {got}.")
    return scores.reshape(*shape[:5], 1).astype(jnp.float32)


@functools.partial(jax.jit, static_argnums=0)
def forward(network: Network, variables: Any, source: jax.Array, target: jax.Array) -> jax.Array:
    """Two batches of images -> the volume of scores."""
    images = map(network.bands.normalise, (source, target))
    return as_volume(network.model.apply(variables, *images, train=False))


class Predictor(BasePredictor):
    """Matches pairs of images of any size and class.

    Attributes:
        size: The (height, width) to which images are stretched.
    """

    def __init__(
        self,
        model: Any,
        variables: dict[str, Any],
        record: DataRecord,
        mesh: Mesh,
        batch_size: int,
        size: Size,
        convention: str,
    ) -> None:
        """`convention` is that of `ops.transfer_keypoints`."""
        super().__init__(model, variables, record, mesh, batch_size)
        self.size, self._convention = size, convention

    def __call__(self, source: Any, target: Any) -> Any:
        """Two images [H, W, C] or files -> `Matches`. Two lists or stacks give a list."""
        if is_single(source):
            return self._in_order([source], [target])[0]
        if len(source) != len(target):
            raise InputError(f"There are {len(source)} source images for {len(target)} targets.")
        return self._in_order(source, target)

    def stream(self, examples: Iterable[tuple[Any, Any, Tag]]) -> Iterator[tuple[Tag, Matches]]:
        """Turns (source, target, tag) into (tag, matches)."""
        run = functools.partial(forward, self._network, self.variables)
        inputs = (
            (
                (stretch(source, self.size), stretch(target, self.size)),
                (tag, source.shape, target.shape),
            )
            for source, target, tag in examples
        )
        for (tag, source, target), volume in run_batched(run, inputs, self._mesh, self._batch_size):
            yield tag, Matches(volume, source[:2], target[:2], self.size, self._convention)

    def _writer(self) -> MatchWriter:
        return MatchWriter()
