"""A prepared copy's twin in a bucket, from which other hosts and later runs fetch it."""

import json
import tempfile
from pathlib import Path

from etils import epath

from freqjax import paths

_CONTENTS = "contents.json"  # Written last, so an upload that was cut short counts for nothing.


def upload(folder: Path, remote: epath.Path) -> None:
    """Does nothing if the twin is complete."""
    if (remote / _CONTENTS).exists():
        return
    names = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
    for name in names:
        paths.copy_file(folder / name, remote / name)
    (remote / _CONTENTS).write_text(json.dumps(names))


def download(remote: epath.Path, folder: Path) -> None:
    """Makes `folder` appear whole, or not at all if there is no complete twin."""
    if not (remote / _CONTENTS).exists():
        return
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        fetched = Path(staging, "copy")
        for name in json.loads((remote / _CONTENTS).read_bytes()):
            if (fetched / name).resolve().is_relative_to(fetched.resolve()):
                (fetched / name).parent.mkdir(parents=True, exist_ok=True)
                paths.copy_file(remote / name, fetched / name)
        fetched.rename(folder)
