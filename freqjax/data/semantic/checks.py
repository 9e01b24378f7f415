"""Finds the classes of semantic data, and checks its masks against them."""

import logging
from collections.abc import Sequence
from typing import Any

from freqjax.data.formats.classes import means_no_object
from freqjax.data.record import DataRecord
from freqjax.data.semantic.split import SemanticSplit
from freqjax.errors import InputError, refuse

_UNUSABLE = "The data cannot be used as it is:"
_log = logging.getLogger(__name__)


def learn_classes(sources: Sequence[SemanticSplit], options: Any) -> DataRecord:
    """From the training source, which comes first. `options` are the task's `DataOptions`."""
    listed = options.class_names or sources[0].listed_classes
    sources = [source.for_classes(listed) for source in sources]
    if is_binary := sources[0].is_black_and_white() and len(listed) in (0, 2):
        _log.info("The masks are black and white, so values above 127 are read as class 1")
        sources = [source.with_white_foreground() for source in sources]
    names = listed or sources[0].numbered_classes()
    refuse(_UNUSABLE, [problem for source in sources for problem in source.problems(len(names))])
    _check_ignored(options, sources[0], listed)
    if len(sources[0].class_pixels()) < 2:
        raise InputError(
            f"The training masks hold one class only, apart from data.ignore_label="
            f"{options.ignore_label}. If that value is an object, save it as its class."
        )
    return DataRecord(tuple(names), white_foreground=is_binary, palette=sources[0].palette)


def fit_to_record(
    data: SemanticSplit, split: str, record: DataRecord, given_names: tuple[str, ...]
) -> SemanticSplit:
    """`data`, with its masks read as the training data's were."""
    data = data.for_classes(record.class_names)
    data = data.with_white_foreground() if record.white_foreground else data
    listed, known = given_names or data.listed_classes, record.class_names
    if listed and known not in (listed, tuple(map(str, range(len(listed))))):
        raise InputError(
            f"The model knows the classes {known}, but the data lists {listed}. "
            "Mend classes.txt or, if the indices do agree, set data.class_names."
        )
    refuse(_UNUSABLE, data.problems(len(known)) or data.palette_problems(record.palette))
    if not data.labelled.any():
        raise InputError(
            f"Every pixel of the split {split!r} is ignored, as in {data.names[0]}. Label its "
            "masks, or check data.ignore_label."
        )
    return data


def _check_ignored(options: Any, data: SemanticSplit, listed: Sequence[str]) -> None:
    """Refuses options that would take a `listed` class out unasked, or shift the names."""
    if listed and options.reduce_zero_label:
        lists_zero = means_no_object(listed[0]) and len(listed) - 1 not in data.class_pixels()
        if lists_zero or (data.has_colours and listed == data.listed_classes):
            raise InputError(
                f"The classes begin with {listed[0]!r} for the value 0, so data.reduce_zero_label "
                "would give each class the name before its own. Unset it, and set "
                "data.ignore_label=0; or name only the other classes in data.class_names."
            )
    if not 0 <= data.ignored_class < len(listed):
        return
    name = listed[data.ignored_class]
    if not means_no_object(name) and name != options.ignore_class:
        raise InputError(
            f"data.ignore_label={options.ignore_label} is the listed class {name!r}, which would "
            "be neither trained on nor scored. Set it to the value of unlabelled pixels, or to "
            f"65535 if there are none. To ignore that class, set data.ignore_class={name!r}."
        )
    _log.info("The class %r is ignored, as data.ignore_label is %d", name, options.ignore_label)
