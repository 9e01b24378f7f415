"""What is learnt from the training data, and kept in checkpoints."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

from freqjax.data.bands import Bands
from freqjax.data.history import History
from freqjax.errors import InputError

MAX_CLASSES = 4096


@dataclasses.dataclass(frozen=True)
class DataRecord:
    """All that a model needs to know of its training data.

    Attributes:
        class_names: In the order of the model's outputs.
        bands: The number, type and statistics of the images' bands.
        history: Which examples were trained on, and which were held out.
        white_foreground: In semantic masks, 255 is class 1.
        palette: The colours of the semantic masks' indices, which other masks must agree with.
        category_ids: Each class's id in the instance annotations.
        most_instances: The largest number of objects in a training image.
    """

    class_names: tuple[str, ...] = ()
    bands: Bands = dataclasses.field(default_factory=Bands)
    history: History = dataclasses.field(default_factory=lambda: History(complete=False))
    white_foreground: bool = False
    palette: Sequence[Sequence[int]] = ()
    category_ids: Sequence[int | str] = ()
    most_instances: int = 0

    def __post_init__(self) -> None:
        """Checks the number of classes."""
        if self.num_classes > MAX_CLASSES:
            raise InputError(f"{self.num_classes} classes are over the limit of {MAX_CLASSES}.")

    @property
    def num_classes(self) -> int:
        """The number of class names."""
        return len(self.class_names)

    def to_json(self, *, with_history: bool = True) -> dict[str, Any]:
        """All but the class names, which checkpoints and exports store on their own."""
        facts = {
            "bands": self.bands.to_json(),
            "white_foreground": self.white_foreground,
            "palette": [list(entry) for entry in self.palette],
            "category_ids": list(self.category_ids),
            "most_instances": self.most_instances,
            "history": with_history and self.history.to_json(),
        }
        return {name: value for name, value in facts.items() if value}

    @classmethod
    def from_json(
        cls, class_names: Sequence[str], facts: Mapping[str, Any], history: History
    ) -> Self:
        """The inverse of `to_json`. `History.read` gives the `history`."""
        names = ("white_foreground", "palette", "category_ids", "most_instances")
        plain = {name: facts[name] for name in names if name in facts}
        return cls(tuple(class_names), Bands.from_json(facts["bands"]), history, **plain)
