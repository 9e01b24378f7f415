"""State dicts from local files, from web addresses and from the Hugging Face hub."""

import re
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np

from freqjax.errors import InputError
from freqjax.weights import downloads
from freqjax.weights.pickles import read_pickle

StateDict = dict[str, np.ndarray]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def _read_safetensors(path: Path) -> tuple[StateDict, dict[str, Any]]:
    import safetensors.numpy

    return safetensors.numpy.load_file(path), {}


def _read_npz(path: Path) -> tuple[StateDict, dict[str, Any]]:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive), {}


_READERS = {
    ".safetensors": _read_safetensors,
    ".npz": _read_npz,
    **dict.fromkeys((".pth", ".pt", ".bin", ".tar", ".pkl"), read_pickle),
}


def read_state_dict(source: str | Path) -> StateDict:
    """Reads a weights file, or downloads one by its address or as a hub model, "owner/name".

    Files are .safetensors, .npz, PyTorch's .pth, .pt, .bin or .pth.tar, or a .pkl of NumPy arrays.
    No code in them is run.
    """
    return read_checkpoint(source)[0]


def read_checkpoint(source: str | Path) -> tuple[StateDict, dict[str, Any]]:
    """`read_state_dict`, and what the file says of its training."""
    name = str(source)
    is_address = name.startswith(("https://", "http://"))
    path = Path(urllib.parse.urlsplit(name).path) if is_address else Path(source).expanduser()
    read = _READERS.get(path.suffix.lower())
    if read is None:
        if is_address or path.exists() or not _HUB_NAME.fullmatch(name):
            raise InputError(
                f"Weights {source} must be a hub name (owner/model) or a file that ends in "
                f"{', '.join(_READERS)}."
            )
        path, read = downloads.from_hub(name), _read_safetensors
    elif is_address:
        path = downloads.from_address(name)
    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist.")
    try:
        return read(path)
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        message = f"Cannot read the weights in {source if is_address else path}: {error}"
        if is_address:  # It may have had no checksum, and be cut short or a proxy's error page.
            downloads.discard(path)
            message += "\nThe download was deleted. Check the address, and try again."
        raise InputError(message) from error
