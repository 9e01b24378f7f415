"""Digests of content. A file's is remembered, so that it is read again only once it has changed."""

import hashlib
import logging
import math
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tqdm

_SIZE = 16  # Bytes of a stamp, and of a digest.
# A file system's clock may be this coarse, so a newer file could change again and keep its stamp.
_SETTLED_SECONDS = 2.0
_MANY = 1000

_log = logging.getLogger(__name__)


def of_array(array: np.ndarray) -> str:
    """A short digest of the shape and bytes. Checkpoints store these, so it must not change."""
    digest = hashlib.sha256(ascii(array.shape).encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def of_value(value: object) -> str:
    """A short digest of nested strings and numbers, by their `repr`."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def stamps(files: Sequence[Path]) -> list[bytes]:
    """For each file, a value that changes when it is written to, replaced or copied."""
    return [_stamp(file)[0] for file in files]


def of_contents(files: Sequence[Path], memo: Path) -> tuple[bytes, list[bytes]]:
    """One digest of the files' bytes in their order, and their `stamps` before they were read.

    `memo` is the file in which each stamp's digest is kept for the next call.
    """
    settled_before = time.time() - _SETTLED_SECONDS
    stamped = [_stamp(file) for file in files]
    earlier = _read_memo(memo)
    unknown = {
        stamp: file for file, (stamp, _) in zip(files, stamped, strict=True) if stamp not in earlier
    }
    if len(unknown) >= _MANY:
        _log.info("Reading %d new or changed files, to look for their prepared copy", len(unknown))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(_digest, unknown.values())
        shown = tqdm.tqdm(results, total=len(unknown), unit=" files", leave=False, disable=None)
        known = earlier | dict(zip(unknown, shown, strict=True))
    lasting = {
        stamp: known[stamp]
        for stamp, changed_at in stamped
        if known[stamp] and changed_at < settled_before
    }
    if lasting != earlier:
        _write_memo(memo, lasting)
    digests = b"".join(known[stamp].ljust(_SIZE) for stamp, _ in stamped)
    return hashlib.sha256(digests).digest(), [stamp for stamp, _ in stamped]


def _stamp(file: Path) -> tuple[bytes, float]:
    """Also the time of the last change. Unlike mtime, no program can set that back."""
    try:
        status = file.stat()
    except OSError:
        return bytes(_SIZE), math.inf
    facts = str(file), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return hashlib.sha256(ascii(facts).encode()).digest()[:_SIZE], status.st_ctime


def _digest(file: Path) -> bytes:
    """Empty if the file cannot be read. A builder then says what is wrong with it."""
    try:
        with file.open("rb") as reader:
            return hashlib.file_digest(reader, "sha256").digest()[:_SIZE]
    except OSError:
        return b""


def _read_memo(memo: Path) -> dict[bytes, bytes]:
    data = memo.read_bytes() if memo.exists() else b""
    parts = [data[start : start + _SIZE] for start in range(0, len(data) - _SIZE + 1, _SIZE)]
    return dict(zip(parts[::2], parts[1::2], strict=False))


def _write_memo(memo: Path, digests: dict[bytes, bytes]) -> None:
    """Other processes may read or replace it meanwhile."""
    draft = memo.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(b"".join(stamp + digest for stamp, digest in digests.items()))
        draft.replace(memo)
    except OSError:  # A full disk costs the next start some time, and need not stop this one.
        draft.unlink(missing_ok=True)
