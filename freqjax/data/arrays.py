"""What the three tasks share to read a user's own source of arrays."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from freqjax.data.cache import in_threads
from freqjax.errors import InputError, refuse

_MOST_PROBLEMS = 5  # A mistake in a source is usually in every example, so the pass ends early.
_log = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclasses.dataclass
class ArraySource:
    """Stands in for a prepared copy, but reads each example from the user's source.

    Attributes:
        source: Anything with `__len__` and `__getitem__`.
        name: What to call it in messages.
        metadata: What a builder would have noted about it.
    """

    source: Any
    name: str
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        """Refuses what cannot be indexed by position."""
        is_indexed = hasattr(self.source, "__len__") and hasattr(self.source, "__getitem__")
        if not is_indexed or isinstance(self.source, Mapping | str):
            raise InputError(
                f"{self.name} is of type {type(self.source).__name__}, which does not give "
                "examples by index. Pass a list of examples, or one split of a data set with "
                "__len__ and __getitem__, and not a loader, an iterator or a dict."
            )
        if not len(self.source):
            raise InputError(f"{self.name} holds no example.")

    def __len__(self) -> int:
        """The number of examples."""
        return len(self.source)

    def name_of(self, index: int) -> str:
        """What to call an example."""
        return f"{self.name}[{index}]"

    def read(self, index: int, parse: Callable[[Any], Result]) -> Result:
        """`parse` of one example. Any error names the example."""
        try:
            example = self.source[index]
        except Exception as error:
            error.add_note(f"This happened while reading {self.name_of(index)}.")
            raise
        try:
            return parse(example)
        except InputError as error:
            raise InputError(f"{self.name_of(index)} {error}") from error

    def scan(self, examine: Callable[[Any], Result]) -> Iterator[Result]:
        """Yields `examine` of each example, holding a few at a time. Then raises any errors."""

        def attempt(index: int) -> Result | InputError:
            try:
                return self.read(index, examine)
            except InputError as error:
                return error

        problems = []
        with contextlib.closing(in_threads(attempt, range(len(self)))) as results:
            for index, result in enumerate(results):
                if isinstance(result, InputError):
                    problems.append(str(result))
                    if len(problems) == _MOST_PROBLEMS:
                        break
                    continue
                if index == 0 and repr(result) != repr(attempt(0)):
                    _log.warning(
                        "%s differs each time it is read, so the run will not recognise its data "
                        "when it resumes. Move random changes from the source into augment=.",
                        self.name_of(0),
                    )
                yield result
        refuse(f"{self.name} cannot be used as it is:", problems)
