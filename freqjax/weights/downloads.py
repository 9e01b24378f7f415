"""Downloads weights, and checks them against the checksums that their publishers give.

pooch does not fit here: it compares whole hashes, and these publishers give only the first six or
eight digits, in the file's name.
"""

import hashlib
import os
import re
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from freqjax.errors import InputError

# Addresses that hold the start of their file's hash. Elsewhere such digits may be a date.
_CHECKSUMS = {
    r"download\.(?:openmmlab\.com|pytorch\.org)/.+-([0-9a-f]{8,})\.pth": "sha256",
    r"dl\.fbaipublicfiles\.com/detectron2/.+/model_final_([0-9a-f]{6})\.pkl": "md5",
}


def from_address(address: str) -> Path:
    """Downloads once. The file appears in the cache only when it is whole and checked."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "freqjax/weights").expanduser()
    name = Path(urllib.parse.urlsplit(address).path).name
    path = cache / f"{hashlib.sha256(address.encode()).hexdigest()[:12]}-{name}"
    checksum = published_checksum(address)
    if path.is_file() and not _mismatch(path, *checksum):
        return path
    try:
        path.unlink(missing_ok=True)
        cache.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=cache) as scratch,
            urllib.request.urlopen(address, timeout=60) as response,
        ):
            part = Path(scratch, "part")
            part.write_bytes(response.read())  # Unlike reading in blocks, this notices a cut.
            if problem := _mismatch(part, *checksum):
                raise ValueError(problem)
            part.replace(path)
    except Exception as error:  # A cut transfer and a refusal share no base.
        raise InputError(
            f"Cannot download {address}: {error}\nTry again, or fetch it another way and give its "
            "path instead, as in --config.model.backbone.weights=FILE."
        ) from error
    return path


def from_hub(name: str) -> Path:
    """A model's safetensors file. Over plain HTTP the hub's client checks only its size."""
    import huggingface_hub

    try:
        path = Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
        # The client's cache links to a file that is named after the published hash.
        blob = path.readlink().name if path.is_symlink() else ""
        if len(blob) == 64 and (problem := _mismatch(path, "sha256", blob)):
            discard(path)
            raise ValueError(f"{problem}, so it was deleted")
    except Exception as error:  # The hub's errors and its HTTP client's share no base.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot download model.safetensors of {name} from the Hugging Face hub: {reason}\n"
            "Check the name and the connection and try again, or give the path of a weights file."
        ) from error
    return path


def discard(path: Path) -> None:
    """Removes a download from its cache, with the file that it links to."""
    for file in (path.resolve(), path):
        file.unlink(missing_ok=True)


def published_checksum(address: str) -> tuple[str, str]:
    """The hash function, and how the file's hash must start: "" if that is not published."""
    parts = urllib.parse.urlsplit(address)
    for pattern, algorithm in _CHECKSUMS.items():
        if match := re.fullmatch(pattern, parts.netloc + parts.path):
            return algorithm, match[1]
    return "sha256", ""


def _mismatch(path: Path, algorithm: str, start: str) -> str:
    """Says how the file's hash differs from the published one, if it does."""
    if not start:
        return ""
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()[: len(start)]
    return "" if found == start else f"its {algorithm} is {found}, and the publisher's is {start}"
