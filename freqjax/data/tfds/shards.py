"""The records in a split's TFRecord or ArrayRecord files, on a disk or in a bucket."""

import contextlib
import itertools
import struct
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence

import google_crc32c
import numpy as np
from array_record.python.array_record_module import ArrayRecordReader
from etils import epath

from freqjax import paths
from freqjax.errors import UnreadableError

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_KEPT = 16  # Records. It must be more than `cache.in_threads` works on at once.


def _checksum(data: bytes) -> int:
    """CRC-32C, masked as TFRecord stores it."""
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _read_tfrecord(file: epath.Path) -> Iterator[bytes]:
    """A record is its length, the length's checksum, its bytes, and their checksum."""
    with file.open("rb") as reader:

        def take(count: int) -> bytes:
            if len(data := reader.read(count)) < count:
                raise ValueError("its end is missing")
            return data

        while first := reader.read(1):
            length, checksum = _HEADER.unpack(header := first + take(_HEADER.size - 1))
            if checksum != _checksum(header[: -_CHECKSUM.size]):
                raise ValueError("a record's length fails its checksum")
            record = take(length)
            if take(_CHECKSUM.size) != _CHECKSUM.pack(_checksum(record)):
                raise ValueError("a record fails its checksum")
            yield record


def _read_array_record(file: epath.Path) -> Iterator[bytes]:
    # Closing raises whatever went wrong in opening.
    with contextlib.closing(ArrayRecordReader(str(file), "readahead_buffer_size:0")) as reader:
        for index in range(reader.num_records()):
            yield reader.read([index])[0]


@contextlib.contextmanager
def _on_disk(file: epath.Path) -> Iterator[epath.Path]:
    """A bucket's file is fetched in large blocks, since a reader takes a few bytes at a time."""
    if not paths.is_bucket(file):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        paths.copy_file(file, local := epath.Path(folder) / file.name)
        yield local


READERS = {"array_record": _read_array_record, "tfrecord": _read_tfrecord}


class Shards:
    """Records by index, for threads that ask in nearly ascending order.

    Such a pass reads each file once from start to end, and holds only a few records. Any other
    order works too, but reads a file from its start again. Random access is the job of the
    prepared copy.
    """

    def __init__(self, files: Sequence[epath.Path], lengths: Sequence[int], format: str) -> None:
        """`lengths` are the numbers of records in `files`, and `format` is a key of `READERS`."""
        self.files, self._lengths, self._read = files, lengths, READERS[format]
        self._starts = [0, *itertools.accumulate(lengths)]
        self._lock = threading.Lock()
        self._recent: dict[int, bytes] = {}
        self._stream, self._next, self._failure = self._records_from(0), 0, ""

    def __len__(self) -> int:
        """The number of records."""
        return self._starts[-1]

    def __getitem__(self, index: int) -> bytes:
        """One record."""
        shard = int(np.searchsorted(self._starts, index, side="right")) - 1
        with self._lock:
            if self._failure:
                raise UnreadableError(self._failure)
            is_near = self._starts[shard] - _KEPT <= self._next <= index
            if index not in self._recent and not is_near:
                self._restart(shard)
            while index not in self._recent:
                self._recent[self._next] = next(self._stream)
                self._recent.pop(self._next - _KEPT, None)
                self._next += 1
                if self._next == len(self):
                    next(self._stream, None)  # Checks the end of the last file, and closes it.
            return self._recent[index]

    def _restart(self, shard: int) -> None:
        self._stream.close()
        self._recent.clear()
        self._stream, self._next = self._records_from(shard), self._starts[shard]

    def _records_from(self, shard: int) -> Generator[bytes, None, None]:
        for file, length in zip(self.files[shard:], self._lengths[shard:], strict=True):
            try:
                count = 0
                with _on_disk(file) as local:
                    for count, record in enumerate(self._read(local), start=1):
                        if count <= length:
                            yield record
                if count != length:
                    raise ValueError(f"it has {count} records, but dataset_info.json says {length}")
            except (ValueError, RuntimeError) as error:
                self._failure = f"{file} is damaged ({error}). Copy it or prepare it again."
                raise UnreadableError(self._failure) from error
            except OSError as error:
                self._failure = f"Cannot read {file}: {error}"
                raise UnreadableError(self._failure) from error
