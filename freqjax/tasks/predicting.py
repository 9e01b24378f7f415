"""What the three predictors share: they take arrays or files, and can write to a folder."""

import abc
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from freqjax.data.record import DataRecord
from freqjax.reporting import predictions

File = str | os.PathLike[str]


def is_single(images: Any) -> bool:
    """Whether this is one image or file, and not a list or a stack of them."""
    return not isinstance(images, list | tuple) and np.ndim(images) != 4


def pad_images(images: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Pads the bottom and right of [B, H, W, C] to at least `size`."""
    below, beside = (max(side - own, 0) for side, own in zip(size, images.shape[1:3], strict=True))
    return jnp.pad(images, [(0, 0), (0, below), (0, beside), (0, 0)])


def with_extents(images: jax.ShapeDtypeStruct) -> dict[str, jax.ShapeDtypeStruct]:
    """The inputs of a program that takes images and each one's (height, width) before padding."""
    return {"images": images, "extents": jax.ShapeDtypeStruct((images.shape[0], 2), jnp.int32)}


@dataclasses.dataclass(frozen=True)
class Network:
    """A model and its input's bands, as a static argument of `jax.jit`.

    Equal networks share compiled code. A model that has no hash equals only itself.
    """

    model: Any = dataclasses.field(compare=False)
    bands: Any
    _identity: Any = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        """Linen modules with a list or an array among their fields have no hash."""
        try:
            hash(identity := self.model)
        except TypeError:
            identity = id(self.model)
        object.__setattr__(self, "_identity", identity)


class BasePredictor(abc.ABC):
    """One example's result never depends on the others.

    Attributes:
        model: The Linen module.
        variables: Its variables.
        class_names: Those of the training data.
        bands: How images are read and normalised.
        config: The run's config, which `freqjax.load` adds.
    """

    config: Any = None

    def __init__(
        self, model: Any, variables: dict[str, Any], record: DataRecord, mesh: Mesh, batch_size: int
    ) -> None:
        """Examples are batched over every device of `mesh`."""
        self.model, self.variables = model, variables
        self.class_names, self.bands = record.class_names, record.bands
        self._network, self._mesh, self._batch_size = Network(model, record.bands), mesh, batch_size

    @abc.abstractmethod
    def stream(self, examples: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Turns (*images, tag) into (tag, result), in the order that examples finish."""

    @abc.abstractmethod
    def _writer(self) -> predictions.Writer:
        """Says which files each result becomes."""

    def write(self, inputs: File | Sequence[File], output: File) -> list[str]:
        """Predicts files and folders into `output`, as `freqjax predict` does.

        Returns:
            Why each input without a result has none: it cannot be read, or the result would
            replace a file of the user's. The others are predicted.
        """
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        paths = [Path(path).expanduser() for path in given]
        return predictions.write(paths, output, self.bands, self.stream, self._writer())

    def _in_order(self, *images: Sequence[Any], stream: Any = None) -> list[Any]:
        count = len(images[0])
        examples = ((*(self.bands.read(own[n]) for own in images), n) for n in range(count))
        found = dict((stream or self.stream)(examples))
        return [found[n] for n in range(count)]
