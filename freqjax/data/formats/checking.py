"""What both tasks do with records: prepare a copy, check each one, and account for bad files."""

import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from freqjax.data import cache, images
from freqjax.data.formats.records import (
    MAX_INSTANCES,
    Annotation,
    Contents,
    Record,
    Region,
    Source,
    naming,
)
from freqjax.data.geometry import Size
from freqjax.data.instance.masks import Polygons, Runs, parse_mask
from freqjax.errors import InputError, UnreadableError, refuse

Result = TypeVar("Result")

_log = logging.getLogger(__name__)


def prefix_of(root: Path) -> str:
    """What the paths within the data folder begin with. `root` may be a file in that folder."""
    return f"{root.parent if root.is_file() else root}{os.sep}"


def prepare(
    make_builder: Callable[..., Any],
    source: Source,
    contents: Contents,
    *,
    prefix: str,
    purpose: str,
    cache_dir: str,
) -> cache.Prepared:
    """The copy that a `RecordBuilder` makes. `purpose` must state each of its other arguments."""
    if not contents.records:
        refuse(f"{source} holds no image that can be used:", contents.problems or ["it lists none"])
    files = [
        file
        for record in contents.records
        for file in (record.image, *([record.mask] if record.mask else record.object_files))
    ]
    names = [str(file).removeprefix(prefix) for file in files]
    meaning = dataclasses.replace(contents, records=(), files=(), problems=())
    return cache.prepare(
        functools.partial(make_builder, contents=contents, prefix=prefix),
        origin=f"{source} {purpose}",
        files=[*contents.files, *(file for file in files if isinstance(file, Path))],
        settings=(names, meaning, purpose),
        cache_dir=cache_dir,
    )


class RecordBuilder(cache.Builder):
    """Stores the sound records.

    The metadata has the "problems" of the others. Paths in it begin with its "prefix", which is
    where the data was then.
    """

    def __init__(self, *, contents: Contents, prefix: str, **options: Any) -> None:
        """`options` are those of every TFDS builder."""
        self._contents, self._prefix = contents, prefix
        super().__init__(**options)

    def _checked(self, check: Callable[[Record], Result]) -> Iterator[tuple[int, Result]]:
        """The position and result of each record for which `check` raises no InputError."""

        def attempt(record: Record) -> Result | str:
            try:
                return check(record)
            except UnreadableError:
                raise
            except InputError as error:
                return str(error)
            except FileNotFoundError as error:
                return f"{error.filename} is missing; add it, or remove its example"
            except OSError as error:  # The fault may pass, so the copy must not record it.
                raise InputError(
                    f"Cannot read {record.image} or its labels: {error}. Check their permissions "
                    "and their disk."
                ) from error

        problems, records = [], self._contents.records
        for position, result in enumerate(cache.in_threads(attempt, records)):
            if isinstance(result, str):
                problems.append(result)
            else:
                yield position, result
        if len(problems) == len(records):
            refuse("No image can be used:", [*self._contents.problems, *problems])
        self.info.metadata.update(problems=problems, prefix=self._prefix)


def read_image(record: Record) -> tuple[bytes, images.Facts]:
    """The image's bytes and facts. It must have the size that its annotations state."""
    data = record.image.read_bytes()
    with naming(record.image):
        facts = images.examine(data)
        height, width = record.size[0] or facts.height, record.size[1] or facts.width
        if (height, width) != facts[:2]:
            turned = "; the objects may have been drawn without its EXIF rotation"
            raise InputError(
                f"is {facts.width}x{facts.height} upright, but is listed as {width}x{height}"
                f"{turned * ((width, height) == facts[:2])}; use the image that was annotated"
            )
    return data, facts


def read_objects(
    record: Record, size: Size, contents: Contents
) -> list[tuple[Annotation, Polygons | Runs]]:
    """Each annotation of an image of this (height, width), with its mask."""
    entries = record.objects(size) if record.objects else []
    if len(entries) > MAX_INSTANCES:
        raise InputError(f"{record.image} has over {MAX_INSTANCES} objects; cut it into tiles")
    objects = []
    for entry in entries:
        with naming(annotation_name(record, entry)):
            key = entry["category_id"]
            if key not in contents.categories and not isinstance(key, Region):
                raise InputError(
                    f"has the unlisted category_id {key!r}; list that class, or mend it"
                )
            objects.append((entry, parse_mask(entry.get("segmentation"), size)))
    return objects


def annotation_name(record: Record, entry: Annotation) -> str:
    """What to call an annotation in a message."""
    return f"annotation {entry['id']} of {record.name or record.image}"


def relocate(text: str, earlier: str, prefix: str) -> str:
    """Turns paths in `text` from where the data was prepared to where it is now."""
    return re.sub(rf"(?<!\S){re.escape(earlier)}", lambda _: prefix, text)


def skip(source: object, bad: Sequence[str], limit: int) -> list[str]:
    """Lists `bad` files in a warning if `limit` lets them be skipped. If not, returns problems."""
    if len(bad) > limit:
        over = f"That is over data.max_bad_files={limit}. " * bool(limit)
        return [*bad, f"{over}To go on without these, set data.max_bad_files={len(bad)}"]
    if bad:
        _log.warning("\n  ".join([f"Skipped {len(bad)} bad files of {source}:", *bad]))
    return []
