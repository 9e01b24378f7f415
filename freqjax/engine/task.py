"""All that the engine knows of a task."""

from collections.abc import Generator, Sequence
from typing import Any, Protocol

import jax

Tree = Any


class Task(Protocol):
    """Data, model, loss and metric.

    Attributes:
        class_names: Stored with every checkpoint.
        main_metric: The score, higher being better, that picks the best checkpoint.
    """

    class_names: tuple[str, ...]
    main_metric: str

    @property
    def facts(self) -> dict[str, Any]:
        """Whatever else it needs to know of its data later, stored with every checkpoint as JSON.

        Two scores are comparable only if the entry "validation" was the same for both.
        """

    def init(self, key: jax.Array) -> Tree:
        """Fresh variables: "params" and any other collections. Runs under `jax.jit`."""

    def load_pretrained(self, variables: Tree) -> Tree:
        """`variables` with pretrained parts put in. Not called when a run resumes."""

    def role(self, path: tuple[str, ...]) -> str:
        """How a parameter is trained: "head", "backbone" or "frozen"."""

    def batches(
        self, batch_size: int, start: int, rows: Sequence[int]
    ) -> Generator[Tree, None, None]:
        """These `rows` of endless NumPy batches, from `start` examples into the stream.

        Batches have very few shapes, and every host's rows of one batch have the same.
        """

    def loss(self, variables: Tree, batch: Tree, key: jax.Array) -> tuple[dict[str, Any], Tree]:
        """Named scalar terms, whose sum is minimised, and the collections that changed."""

    def validate(self, variables: Tree, mesh: jax.sharding.Mesh) -> dict[str, float]:
        """Scores on the validation data; empty if there is none. `mesh` is this host's alone."""

    def preview(self, variables: Tree, mesh: jax.sharding.Mesh) -> bytes:
        """A PNG of a few predictions. One host alone is asked, after a validation."""
