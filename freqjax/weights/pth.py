"""Reads the tensors of a `torch.save` file without PyTorch and without running its code."""

import collections
import dataclasses
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import jax.numpy as jnp
import numpy as np

_STORAGE_TYPES = {
    "DoubleStorage": np.float64,
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": jnp.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


@dataclasses.dataclass(frozen=True)
class _Tensor:
    """A view of a storage that is read once the pickle has ended."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def view(self, storage: np.ndarray) -> np.ndarray:
        strides = [stride * storage.itemsize for stride in self.strides]
        # Unlike as_strided, this constructor refuses a view that leaves the buffer.
        data = storage.view(np.uint8)
        return np.ndarray(self.shape, storage.dtype, data, self.offset * storage.itemsize, strides)


class _Unpickler(pickle.Unpickler):
    """Admits containers and tensors only."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storage_types: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGE_TYPES:
            return name
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: _Tensor(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        raise pickle.UnpicklingError(
            f"it holds the Python object {module}.{name}, which could run code. "
            "Save only the model's state_dict()."
        )

    def persistent_load(self, pid: Any) -> str:
        _, storage_type, key, *_ = pid
        self.storage_types[key] = np.dtype(_STORAGE_TYPES[storage_type])
        return key


def read_pth(path: Path) -> dict[str, np.ndarray]:
    """The state dict in a file of either PyTorch format, bare or under "state_dict" or "model"."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        content, storages = _read_zip(file) if is_zip else _read_legacy(file)
    state = content.get("state_dict", content.get("model", content))
    return {
        key: value.view(storages[value.storage])
        for key, value in state.items()
        if isinstance(value, _Tensor)
    }


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            unpickler = _Unpickler(pickled)
            content = unpickler.load()
        return content, {
            key: np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)
            for key, dtype in unpickler.storage_types.items()
        }


def _read_legacy(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """Before PyTorch 1.6: three header pickles, the content, the storages' keys, their bytes."""
    for _ in range(3):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    content = unpickler.load()
    storages = {}
    for key in _Unpickler(file).load():
        dtype = unpickler.storage_types[key]
        length = int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(length * dtype.itemsize), dtype, length)
    return content, storages
