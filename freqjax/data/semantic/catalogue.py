"""A TFDS data set that the user has prepared, by its name."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.constants import get_default_data_dir

from freqjax.data.formats.records import Contents, Embedded, Record, Source
from freqjax.data.images import encode_mask
from freqjax.data.layout import NAMING_SPLITS, Layout
from freqjax.errors import InputError, check_choice

PREFIX = "tfds:"


def find_tfds(root: Path, *, data_dir: str, keys: tuple[str, str]) -> Layout[Source]:
    """`root` is tfds:NAME[/CONFIG][:VERSION]. `keys` name the features of image and mask."""
    name, _, version = str(root).removeprefix(PREFIX).partition(":")
    folder = Path(data_dir or get_default_data_dir(), name).expanduser()
    found = [
        path.parent
        for up in ("", "*/")
        for path in folder.glob(f"{up}{version or '*.*.*'}/dataset_info.json")
    ]
    if len({path.parent for path in found}) != 1:
        choices = (
            f" Name one of {sorted({path.parent.name for path in found})} as NAME/CONFIG."
            if found
            else ""
        )
        raise InputError(
            f"{folder} is not one prepared TFDS data set.{choices} Prepare it with `tfds build "
            f"{name} --file_format=array_record`, or set data.cache_dir to its data_dir."
        )
    newest = max(found, key=lambda path: tfds.core.Version(path.name))
    builder = tfds.builder_from_directory(newest)
    if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise InputError(
            f"{newest} is stored as TFRecord, which has no random access. Convert it with `tfds "
            f"convert_format --dataset_version_dir={newest} --out_file_format=array_record`, or "
            f"build it again with `tfds build {name} --file_format=array_record`."
        )
    names = Layout(root, [(split, split) for split in builder.info.splits], lambda _: NAMING_SPLITS)
    return names.map(
        lambda split: Source(
            f"the {split} split of {newest}", functools.partial(_scan, builder, split, keys)
        )
    )


def _scan(builder: Any, split: str, keys: tuple[str, str]) -> Contents:
    features = builder.info.features
    for option, key in zip(("data.image_key", "data.mask_key"), keys, strict=True):
        check_choice(option, key, list(features.keys()))
    if not isinstance(features[keys[0]], tfds.features.Image):
        raise InputError(f"data.image_key must name an Image feature, not {features[keys[0]]}.")
    decoders = {
        name: tfds.decode.SkipDecoding()
        for name, feature in features.items()
        if isinstance(feature, tfds.features.Image)
    }
    records = builder.as_data_source(split, decoders=decoders)

    def read(index: int) -> tuple[bytes, bytes]:
        image, mask = map(records[index].__getitem__, keys)
        if isinstance(mask, bytes):
            return image, mask
        labels = np.atleast_3d(mask)
        if (
            labels.shape[2:] != (1,)
            or labels.dtype.kind not in "biu"
            or not 0 <= labels.min() <= labels.max() < 2**16
        ):
            raise InputError("must be [H, W] whole numbers from 0 to 65535; check data.mask_key")
        return image, encode_mask(labels[..., 0])

    pairs = [
        Record(
            Embedded(f"{split} image {n}", functools.partial(lambda n: read(n)[0], n)),
            Embedded(f"{split} mask {n}", functools.partial(lambda n: read(n)[1], n)),
        )
        for n in range(len(records))
    ]
    names = tuple(getattr(features[keys[1]], "names", None) or ())
    return Contents(pairs, sorted(Path(builder.data_dir).iterdir()), keys, class_names=names)
