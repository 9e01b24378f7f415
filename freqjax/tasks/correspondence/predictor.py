"""The one inference path, shared by validation, evaluation and `freqjax.load`."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict
from numpy.typing import ArrayLike

from freqjax import ops
from freqjax.data.colour import normalise
from freqjax.data.geometry import Size
from freqjax.data.pairs.augment import stretch
from freqjax.errors import InputError
from freqjax.models import ANCNet
from freqjax.ops.transfer import spread_matches
from freqjax.tasks.batching import Inputs, Tag, check_image, run_batched

Images = np.ndarray | Sequence[np.ndarray]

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
def _forward(model: ANCNet, variables: Any, source: jax.Array, target: jax.Array) -> Any:
    return model.apply(variables, normalise(source), normalise(target), train=False)


class Predictor:
    """Matches pairs of images of any size. A pair's result does not depend on the others.

    Attributes:
        model: The Linen module.
        variables: Its variables.
        config: The run's config, whose `eval` section sets the protocol.
        class_names: Those of the training pairs. The model matches objects of any class.
        size: The (height, width) to which images are stretched.
    """

    def __init__(
        self,
        model: ANCNet,
        variables: dict[str, Any],
        config: ConfigDict,
        class_names: tuple[str, ...],
        mesh: Mesh,
    ) -> None:
        """Pairs are batched over every device of `mesh`."""
        self.model, self.variables = model, variables
        self.config, self.class_names = config, class_names
        self.size: Size = config.eval.size or config.augment.size
        self._mesh = mesh

    def __call__(self, source: Images, target: Images) -> Any:
        """Two RGB uint8 images [H, W, 3] -> `Matches`. Two lists or stacks give a list."""
        if not isinstance(source, list | tuple) and np.ndim(source) != 4:
            return self([np.asarray(source)], [np.asarray(target)])[0]
        if len(source) != len(target):
            raise InputError(f"There are {len(source)} source images for {len(target)} targets.")
        pairs = ((np.asarray(source[n]), np.asarray(target[n]), n) for n in range(len(source)))
        found = dict(self.stream(pairs))
        return [found[n] for n in range(len(source))]

    def stream(
        self, pairs: Iterable[tuple[np.ndarray, np.ndarray, Tag]]
    ) -> Iterator[tuple[Tag, Matches]]:
        """Turns (source, target, tag) into (tag, matches)."""
        forward, options = functools.partial(_forward, self.model, self.variables), self.config.eval
        examples = (self._prepare(*pair) for pair in pairs)
        for (tag, source, target), volume in run_batched(
            forward, examples, self._mesh, options.batch_size
        ):
            yield tag, Matches(volume, source, target, self.size, options.convention)

    def _prepare(
        self, source: np.ndarray, target: np.ndarray, tag: Tag
    ) -> tuple[Inputs, tuple[Tag, Size, Size]]:
        check_image(source)
        check_image(target)
        inputs = stretch(source, self.size), stretch(target, self.size)
        return inputs, (tag, source.shape[:2], target.shape[:2])
