"""All that the engine knows of a task."""

from collections.abc import Generator, Sequence
from typing import Any, Protocol

import jax

Tree = Any


class Objective(Protocol):
    """What a training step needs: the variables, the loss, and how each parameter is trained."""

    def init(self, key: jax.Array) -> Tree:
        """Fresh variables: "params" and any other collections. Runs under `jax.jit`."""

    def role(self, path: tuple[str, ...]) -> str:
        """How a parameter is trained: "head", "backbone" or "frozen"."""

    def layers_above(self, path: tuple[str, ...]) -> int:
        """How many of the backbone's layers lie between a "backbone" parameter and the head.

        Asked only with layer-wise rate decay. As for `role`, `path` starts inside "params".
        """

    def loss(self, variables: Tree, batch: Tree, key: jax.Array) -> tuple[dict[str, Any], Tree]:
        """Named scalar terms, whose sum is minimised, and the collections that changed."""


class Task(Objective, Protocol):
    """An objective with its data and its metric.

    Attributes:
        class_names: Stored with every checkpoint.
        main_metric: The score, higher being better, that picks the best checkpoint.
    """

    class_names: tuple[str, ...]
    main_metric: str

    @property
    def facts(self) -> dict[str, Any]:
        """What the task has learnt about its data, stored with every checkpoint as JSON.

        The entry "validation" identifies the validation data and protocol. Two scores are
        comparable only if it was the same for both. It is "" if there is no validation.
        """

    def load_pretrained(self, variables: Tree) -> Tree:
        """`variables` with pretrained parts put in. Not called when a run resumes."""

    def batches(
        self, batch_size: int, start: int, rows: Sequence[int]
    ) -> Generator[Tree, None, None]:
        """Endless NumPy batches that begin `start` examples into the stream of training data.

        Each has only the given `rows` of a batch of `batch_size`: this host's part. A batch has
        the same shapes on every host, and each new set of shapes compiles the step again.
        """

    def validate(self, variables: Tree, mesh: jax.sharding.Mesh) -> dict[str, float]:
        """Scores on the validation data; empty if there is none. `mesh` is this host's alone."""

    def preview(self, variables: Tree, mesh: jax.sharding.Mesh) -> bytes:
        """A PNG of a few predictions. Called on the first host only, after a validation."""
