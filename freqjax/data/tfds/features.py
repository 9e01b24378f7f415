"""A data set's features, and their values in a record."""

import functools
import io
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds
import tifffile
from google.protobuf.message import DecodeError
from tensorflow_datasets.proto import tf_example_pb2

from freqjax.data.decoding import decode_samples
from freqjax.data.images import as_bands, encode_mask
from freqjax.data.labels import labels_of
from freqjax.data.raster import Raster
from freqjax.errors import InputError


class Feature(NamedTuple):
    """An image, array, number or text. It `is_listed` if it lies in a `Sequence`."""

    connector: Any
    is_listed: bool

    @property
    def shape(self) -> tuple[int | None, ...]:
        """Of its value in one example."""
        return (None,) * self.is_listed + tuple(self.connector.shape)

    @property
    def is_whole(self) -> bool:
        """Whether it holds integers."""
        return np.dtype(self.connector.np_dtype).kind in "iu"

    @property
    def class_names(self) -> tuple[str, ...]:
        """Those of a `ClassLabel` or a `LabeledImage`; () for any other feature."""
        return tuple(self.connector.names) if getattr(self.connector, "num_classes", 0) else ()


def flatten(connector: Any, key: str = "", lists: int = 0) -> Iterator[tuple[str, Feature]]:
    """The features that can be read, under their keys in a record, such as objects/label."""
    if isinstance(connector, tfds.features.Sequence):
        yield from flatten(connector.feature, key, lists + 1)
    elif isinstance(connector, tfds.features.FeaturesDict):
        for name, inner in connector.items():
            yield from flatten(inner, f"{key}/{name}" if key else name, lists)
    elif lists < 2 and isinstance(connector, tfds.features.Image | tfds.features.Tensor):
        yield key, Feature(connector, bool(lists))


class Example:
    """One record. Each error's message is written to follow the name of the example."""

    def __init__(self, record: bytes, features: Mapping[str, Feature]) -> None:
        """`record` is a serialised tf.train.Example. A feature is decoded only when asked for."""
        self._record, self._features = record, features

    def __getitem__(self, key: str) -> Any:
        """An image's or a text's bytes, or else an array. A `Sequence` gives a list of those."""
        try:
            return self._decode(key, *self._features[key])
        except InputError:
            raise
        except (DecodeError, ValueError, IndexError, TypeError, zlib.error) as error:
            raise InputError(
                f"does not hold {key} as features.json describes it ({error}); prepare the data "
                "set again"
            ) from error

    def image(self, key: str) -> bytes:
        """An image or an array [H, W] or [H, W, C], as the bytes of an image file."""
        if isinstance(value := self[key], bytes):
            return value
        bands, file = as_bands(value), io.BytesIO()
        layout = "contig" if bands.shape[2] > 1 else None
        tifffile.imwrite(
            file,
            bands.squeeze(2) if layout is None else bands,
            photometric="minisblack",
            planarconfig=layout,
        )
        return file.getvalue()

    def mask(self, key: str) -> bytes:
        """An image or an array [H, W] of whole numbers, as the bytes of an image file."""
        if isinstance(value := self[key], bytes):
            return value
        if (labels := np.atleast_3d(value)).shape[2:] != (1,) or not labels.size:
            raise InputError(f"has a {key} of shape {list(np.shape(value))}; store it as [H, W]")
        return encode_mask(labels_of(Raster(labels * np.uint8(1))))  # Booleans become numbers.

    @functools.cached_property
    def _stored(self) -> Any:
        return tf_example_pb2.Example.FromString(self._record).features.feature

    def _decode(self, key: str, connector: Any, is_listed: bool) -> Any:
        if isinstance(connector, tfds.features.Image):
            items = list(self._values(key))
            if connector.np_dtype == np.float32:  # Each value is stored as the four bytes of RGBA.
                items = [decode_samples(item).values.view(np.float32) for item in items]
        elif connector.np_dtype == np.object_:
            items = list(self._values(key))
        else:
            items = self._arrays(key, connector, is_listed)
        return items if is_listed else items[0]

    def _values(self, key: str) -> Any:
        if key not in self._stored:
            raise InputError(f"lacks the feature {key}; prepare the data set without that example")
        stored = self._stored[key]
        return getattr(stored, stored.WhichOneof("kind") or "bytes_list").value

    def _arrays(self, key: str, tensor: Any, is_listed: bool) -> list[np.ndarray]:
        shape = [-1 if side is None else side for side in tensor.shape]
        encoding = getattr(tensor.to_json_content(), "encoding", "none")
        if encoding == "none":
            values = np.array(self._values(key), tensor.np_dtype)
            return list(values.reshape(-1 if is_listed else 1, *shape))
        if shape.count(-1) > 1:
            buffers = self._values(f"{key}/value")
            shapes = np.reshape(self._values(f"{key}/shape"), (-1, len(shape))).tolist()
        else:
            buffers = self._values(key)
            shapes = [shape] * len(buffers)
        unpack = zlib.decompress if encoding == "zlib" else bytes
        return [
            np.frombuffer(unpack(buffer), tensor.np_dtype).reshape(own)
            for buffer, own in zip(buffers, shapes, strict=True)
        ]


def mask_values(mask: bytes | np.ndarray) -> np.ndarray:
    """An encoded mask, or an array [H, W] or [H, W, 1], as [H, W]."""
    return (
        labels_of(decode_samples(mask)) if isinstance(mask, bytes) else np.atleast_3d(mask)[..., 0]
    )
