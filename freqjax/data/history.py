"""The record, kept in checkpoints, of what a model has trained on and what was held out."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class NamedRecord:
    """All that format 1 says of a run's data. `Splits` turns it into a `History` from the files.

    Attributes:
        path: The run's `data.path`.
        train_split: Its `data.train_split`.
        held_out: The names of the examples that it held out.
    """

    path: str
    train_split: str
    held_out: frozenset[str]


@dataclasses.dataclass(frozen=True)
class History:
    """Examples are identified by digests of their pixels.

    Attributes:
        trained_on: Examples and images, including those of the runs that it was fine-tuned from.
        held_out: Examples of the training source that serve as the validation split.
        training_digest: Of this run's training examples with their labels.
        complete: False if the weights may also have trained on examples that are not listed.
        resumed: Training goes on in the same run, so its data must not change unasked.
        named: A record of format 1 that is still to be turned into the fields above.
    """

    trained_on: frozenset[str] = frozenset()
    held_out: frozenset[str] = frozenset()
    training_digest: str = ""
    complete: bool = True
    resumed: bool = False
    named: NamedRecord | None = None

    def to_json(self) -> dict[str, Any]:
        """What goes under "history" in a checkpoint's facts."""
        return {
            "trained_on": sorted(self.trained_on),
            "held_out": sorted(self.held_out),
            "training_digest": self.training_digest,
            "complete": self.complete,
        }

    @classmethod
    def read(cls, facts: Mapping[str, Any], config: Mapping[str, Any]) -> Self:
        """From the facts and the config of a checkpoint or an export, in any format."""
        if stored := facts.get("history"):
            sets = {key: frozenset(stored[key]) for key in ("trained_on", "held_out")}
            return cls(**stored | sets)
        data = config.get("data", {})
        if not data.get("path"):  # An export says nothing of its data.
            return cls(complete=False)
        return cls(
            frozenset(facts.get("trained_on", ())),  # A matcher's images, by their bytes.
            complete=not config.get("train", {}).get("init_from"),
            named=NamedRecord(
                data["path"], data.get("train_split", "train"), frozenset(facts.get("held_out", ()))
            ),
        )


NEW_MODEL = History()
