"""Prepared copies in a bucket, from which other hosts and later runs fetch them.

They lie at ROOT/PLACE/VERSION, as they do on a disk.
"""

import contextlib
import json
import tempfile
from pathlib import Path

from etils import epath

from freqjax import paths

_CONTENTS = "contents.json"  # Written last, so an upload that was cut short counts for nothing.


def find(root: epath.Path, version: str) -> epath.Path | None:
    """A complete copy of this version, from whichever place it was uploaded."""
    return next((file.parent for file in root.glob(f"*/{version}/{_CONTENTS}")), None)


def upload(folder: Path, remote: epath.Path) -> None:
    """Copies `folder` to `remote`, and removes the other versions of that place."""
    names = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
    for name in names:
        paths.copy_file(folder / name, remote / name)
    (remote / _CONTENTS).write_text(json.dumps(names))
    for other in remote.parent.iterdir():
        if other.name != remote.name:
            with contextlib.suppress(FileNotFoundError):  # Another run has removed it.
                (other / _CONTENTS).unlink(missing_ok=True)
                other.rmtree()


def download(remote: epath.Path, folder: Path) -> None:
    """Makes `folder` appear whole, or not at all if another run removes the copy meanwhile."""
    with (
        tempfile.TemporaryDirectory(dir=folder.parent) as staging,
        contextlib.suppress(FileNotFoundError),
    ):
        fetched = Path(staging, "copy")
        for name in json.loads((remote / _CONTENTS).read_bytes()):
            if (fetched / name).resolve().is_relative_to(fetched.resolve()):
                (fetched / name).parent.mkdir(parents=True, exist_ok=True)
                paths.copy_file(remote / name, fetched / name)
        fetched.rename(folder)
