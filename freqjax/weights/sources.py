"""State dicts from local files and from the Hugging Face hub."""

import re
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import InputError
from freqjax.weights.convert import from_torch
from freqjax.weights.pth import read_pth

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    import safetensors.numpy

    return safetensors.numpy.load_file(path)


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


_READERS = {
    ".safetensors": _read_safetensors,
    ".npz": _read_npz,
    ".pth": read_pth,
    ".pt": read_pth,
    ".bin": read_pth,
}


def read_state_dict(source: str | Path) -> dict[str, np.ndarray]:
    """Reads a weights file, or downloads a hub model such as "timm/resnet18.a1_in1k".

    Files are .safetensors, .npz, or PyTorch's .pth, .pt or .bin. No code in them is run.
    """
    path = Path(source).expanduser()
    read = _READERS.get(path.suffix.lower())
    if read is None:
        if path.exists() or not _HUB_NAME.fullmatch(str(source)):
            raise InputError(
                f"Weights {source} must be a hub name (owner/model) or a file that ends in "
                f"{', '.join(_READERS)}."
            )
        path, read = _download(str(source)), _read_safetensors
    if not path.is_file():
        raise InputError(f"The weights file {path} does not exist.")
    try:
        return read(path)
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise InputError(f"Cannot read the weights in {path}: {error}") from error


def _download(name: str) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's errors and its HTTP client's share no base.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot download model.safetensors of {name} from the Hugging Face hub: {reason}\n"
            "Check the name and the connection, or give the path of a weights file."
        ) from error


def pretrained_resnet(resnet: nn.Module, source: str | Path) -> dict[str, Any]:
    """A `ResNet`'s variables from an ImageNet classifier, without the layers that it lacks.

    `source` is as for `read_state_dict`, with the names of torchvision, timm or mmsegmentation.
    """
    state = {
        key.removeprefix("module.").removeprefix("backbone."): value
        for key, value in read_state_dict(source).items()
    }
    spare = ("fc.", "head.fc.", *(f"layer{n}." for n in range(resnet.num_stages + 1, 5)))
    state = {key: value for key, value in state.items() if not key.startswith(spare)}
    try:
        return from_torch(resnet, state, jax.ShapeDtypeStruct((1, 32, 32, 3), jnp.float32))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
