"""Prepared TFDS copies of users' data, rebuilt when the files change.

A copy lies at freqjax/PLACE/VERSION. VERSION is a digest of the data's content, so the copy is
found again wherever the data is moved. PLACE is a digest of where the data was, and tells which
copies a new one replaces.
"""

import collections
import contextlib
import dataclasses
import fcntl
import io
import logging
import os
import shutil
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, TypeVar

import tensorflow_datasets as tfds
import tqdm
from tensorflow_datasets.core.constants import get_default_data_dir
from tensorflow_datasets.core.dataset_builder import ShardBasedBuilder

from freqjax import hosts, paths
from freqjax.data import digests, mirror
from freqjax.errors import InputError

SPLIT = "examples"  # Each of the user's splits is a data set of its own, with this one TFDS split.

_LAYOUT = 6  # Raise it when a builder stores something else, so that copies are built again.
_THREADS, _READ_AHEAD = 8, 12  # `decoding.room_to_decode` lets fewer work on large images.
_log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


class Builder(ShardBasedBuilder):
    """One unshuffled split with metadata. A subclass has `_features` and `_generate_examples`."""

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(self._features()),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, Any]:
        return {SPLIT: [self._stream]}

    def _stream(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """This kind of builder writes as it goes, but keeps each example in order to count them."""
        for key, example in self._generate_examples():
            yield key, example
            example.clear()


def in_threads(
    function: Callable[[Item], Result], images: Sequence[Item]
) -> Generator[Result, None, None]:
    """`map` with a progress bar, which holds only a few results at a time."""
    pending: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for image in tqdm.tqdm(images, unit=" images", leave=False, disable=None):
            if len(pending) == _READ_AHEAD:
                yield pending.popleft().result()
            pending.append(pool.submit(function, image))
        while pending:
            yield pending.popleft().result()


@dataclasses.dataclass
class Prepared:
    """Random access to a prepared copy, which no other process removes while this object lives.

    Attributes:
        metadata: What the builder noted about the data.
    """

    metadata: Mapping[str, Any]
    _records: Any
    _lock: IO[str]

    def __len__(self) -> int:
        """The number of examples."""
        return len(self._records)

    def __getitem__(self, index: int) -> dict[str, Any]:
        """One example, with its images still encoded."""
        return self._records[index]

    def __del__(self) -> None:
        """Releases the copy."""
        self._lock.close()


def prepare(
    make_builder: Callable[..., tfds.core.DatasetBuilder],
    *,
    origin: str,
    files: Sequence[Path],
    settings: object,
    cache_dir: str,
) -> Prepared:
    """Opens the prepared copy of some data, building it first if need be.

    Args:
        make_builder: A builder class, or a partial of one.
        origin: Says where the data is. Unused copies of what was there earlier are removed.
        files: All that the builder reads. Their bytes and their order count, not their paths.
        settings: Whatever else the copy depends on, by its `repr`.
        cache_dir: Where copies are kept; "" for TFDS's own directory. A bucket's copy is
            fetched into that, since records are read one by one.
    """
    root = paths.resolve("data.cache_dir", cache_dir or get_default_data_dir()) / "freqjax"
    in_bucket = paths.is_bucket(root)
    local_root = Path(_local_root(), "freqjax") if in_bucket else Path(root)
    place = local_root / digests.of_value(origin)
    place.mkdir(parents=True, exist_ok=True)
    content, stamps = digests.of_contents(files, place / "digests")
    version = digests.of_value((content, settings, _LAYOUT))
    folder = _find(place, version)
    with _building(folder.parent):
        lock = folder.with_suffix(".lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_SH)
        remote = mirror.find(root, version) if in_bucket else None
        if remote and not folder.exists():
            mirror.download(remote, folder)
        builder = _build(make_builder, origin, folder, lambda: _check_unchanged(files, stamps))
        if in_bucket and not remote:
            mirror.upload(folder, root / place.name / version)
    with _building(place):
        _remove_unused(place)
    encoded = {
        name: tfds.decode.SkipDecoding()
        for name, feature in builder.info.features.items()
        if isinstance(feature, tfds.features.Image)
    }
    return Prepared(builder.info.metadata, builder.as_data_source(SPLIT, decoders=encoded), lock)


def _find(place: Path, version: str) -> Path:
    """The folder of this version in any place that this user may lock; by default in `place`."""
    folders = sorted(place.parent.glob(f"*/{version}"))
    usable = (folder for folder in folders if os.access(folder.with_suffix(".lock"), os.W_OK))
    return next(usable, place / version)


@contextlib.contextmanager
def _building(place: Path) -> Iterator[None]:
    with (place / "building.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _check_unchanged(files: Sequence[Path], stamps: Sequence[bytes]) -> None:
    for file, before, now in zip(files, stamps, digests.stamps(files), strict=True):
        if before != now:
            raise InputError(
                f"{file} changed while the data was being prepared. Run the command again once "
                "nothing writes there."
            )


def _local_root() -> str:
    default = get_default_data_dir()
    return os.path.expanduser("~/tensorflow_datasets" if paths.is_bucket(default) else default)


def _build(
    make_builder: Callable[..., tfds.core.DatasetBuilder],
    origin: str,
    folder: Path,
    check: Callable[[], None],
) -> Any:
    """A builder whose copy in `folder` is complete. A new copy is kept only if `check` passes."""
    with _quiet_tfds():
        builder = make_builder(data_dir=folder, file_format="array_record")
        if builder.is_prepared():
            return builder
    _log.info("Preparing %s in %s", origin, folder.parent)
    if not hosts.is_first():
        print(
            f"This host cannot see host 0's copy of {origin}, so it prepares its own.", flush=True
        )
    shutil.rmtree(folder, ignore_errors=True)  # What a killed process left.
    try:
        with _quiet_tfds():
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
    except RuntimeError as error:  # As ArrayRecord reports a full disk.
        raise InputError(
            f"Cannot write the prepared copy in {folder}: {error}\nFree some space, or set "
            "data.cache_dir."
        ) from error
    try:
        check()
    except InputError:
        shutil.rmtree(folder)
        raise
    return builder


@contextlib.contextmanager
def _quiet_tfds() -> Iterator[None]:
    """TFDS announces a download though there is none, and warns that a new copy is empty."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    tfds.disable_progress_bar()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)
        tfds.enable_progress_bar()


def _remove_unused(place: Path) -> None:
    for copy in [path for path in place.iterdir() if path.is_dir()]:
        lock_path = copy.with_suffix(".lock")
        with lock_path.open("w") as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(copy)
            lock_path.unlink()
