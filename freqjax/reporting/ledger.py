"""Writes results without ever replacing bytes that freqjax did not write."""

import hashlib
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from freqjax.errors import InputError

_RECORD = ".freqjax-written"
_DIGITS = 24


class Ledger:
    """A folder, with a hidden record of the digest of each file that was written there.

    A digest is noted before its file appears, and a file appears whole, so a killed process leaves
    nothing unaccounted for.
    """

    def __init__(self, folder: Path) -> None:
        """Nothing is written yet."""
        self._folder, self._record = folder, folder / _RECORD
        self._digests = set(self._record.read_bytes().split() if self._record.is_file() else ())

    def has_written(self, name: str) -> bool:
        """Whether a file of this name was ever written, whatever has become of it."""
        start = _digest(name, b"")[:_DIGITS]
        return any(digest.startswith(start) for digest in self._digests)

    def check(self, name: str, content: bytes | None = None) -> None:
        """Refuses unless the file `name` is absent, is as it was written, or holds `content`."""
        path = self._folder / name
        if not os.path.lexists(path):
            return
        if path.is_file():
            present = path.read_bytes()
            if present == content or _digest(name, present) in self._digests:
                return
        raise InputError(
            f"{path} was changed, or freqjax has no record of writing it, so it is kept. Move it "
            "away, or use another --output."
        )

    def write(self, files: Mapping[str, bytes]) -> None:
        """Writes files by relative path, or none of them if `check` refuses one."""
        for name, content in files.items():
            self.check(name, content)
        for name, content in files.items():
            path = self._folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if (digest := _digest(name, content)) not in self._digests:
                with self._record.open("ab") as record:
                    record.write(b"\n" + digest)  # A line that was cut short spoils no other.
                self._digests.add(digest)
            draft = path.with_name(f".freqjax-{os.getpid()}.tmp")
            try:
                draft.write_bytes(content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def encode_picture(picture: Image.Image, kind: str, **options: Any) -> bytes:
    """The bytes of a "PNG" or "JPEG" file."""
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def _digest(name: str, content: bytes) -> bytes:
    """A digest of the name, followed by a digest of the content."""
    parts = (hashlib.sha256(data).hexdigest()[:_DIGITS] for data in (os.fsencode(name), content))
    return "".join(parts).encode()
