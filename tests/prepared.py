"""Small data sets in the files that TFDS writes, made without TensorFlow."""

import io
import json
import struct

import google_crc32c
import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from PIL import Image

SIZE = (24, 32)


def png(array):
    file = io.BytesIO()
    Image.fromarray(np.asarray(array, np.uint8)).save(file, "PNG")
    file.seek(0)
    return file


def photo(seed):
    return np.random.default_rng(seed).integers(0, 256, (*SIZE, 3), np.uint8)


def stripes(*values):
    """[H, W] with an upright stripe of each value."""
    return np.tile(np.array(values)[np.arange(SIZE[1]) * len(values) // SIZE[1]], (SIZE[0], 1))


def _with_checksum(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)


def write_shard(path, records, format):
    if format == "tfrecord":
        parts = [part for record in records for part in (struct.pack("<Q", len(record)), record)]
        path.write_bytes(b"".join(map(_with_checksum, parts)))
        return
    writer = ArrayRecordWriter(str(path), "group_size:1")
    for record in records:
        writer.write(record)
    writer.close()


def write(data_dir, title, features, example, *, format="tfrecord", version="1.0.0", splits=None):
    """`example(n)` gives example number n. `splits` has the length of each split's shards."""
    name, _, config = title.partition("/")
    folder = data_dir / title / version
    folder.mkdir(parents=True)
    features = tfds.features.FeaturesDict(features)
    features.save_config(str(folder))
    splits, count = splits or {"train": [2, 1], "validation": [1]}, 0
    for split, lengths in splits.items():
        for shard, length in enumerate(lengths):
            records = [features.serialize_example(example(count + n)) for n in range(length)]
            file = f"{name}-{split}.{format}-{shard:05}-of-{len(lengths):05}"
            write_shard(folder / file, records, format)
            count += length
    info = {
        "name": name,
        "configName": config,
        "version": version,
        "fileFormat": format,
        "splits": [{"name": split, "shardLengths": lengths} for split, lengths in splits.items()],
    }
    (folder / "dataset_info.json").write_text(json.dumps(info))
    return folder


def write_masks(data_dir, title="roofs", **options):
    """Example n has stripes of the classes n % 2 and 2."""
    features = {
        "image": tfds.features.Image(),
        "mask": tfds.features.LabeledImage(labels=["tile", "slate", "sky"]),
    }

    def example(n):
        return {"image": png(photo(n)), "mask": png(stripes(n % 2, 2))}

    return write(data_dir, title, features, example, **options)
