"""Finding prepared TFDS data, and reading its files from a disk or a bucket."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow_datasets as tfds
from etils import epath
from hypothesis import given
from hypothesis import strategies as st

from freqjax import runs
from freqjax.data import cache
from freqjax.data.splits import data_root
from freqjax.data.tfds import finding, shards
from freqjax.errors import InputError
from tests import bucket, folders, prepared

FORMATS = ("tfrecord", "array_record")
ROOT = Path(__file__).parents[2]


def task_on(path, **options):
    keys = {f"data.{key}": value for key, value in options.items()}
    return runs.prepare_task(folders.tiny_config({"data.path": path} | keys))


def found(path, cache_dir=""):
    root = data_root(str(path))
    assert finding.is_tfds(root)
    return Path(finding.find_splits(root, str(cache_dir), "semantic").find("train").folder)


def test_a_file_that_tensorflow_wrote(tmp_path):
    stored = "0700000000000000bbd79f11667265716a61782e231852000000000000000029039807d8ea82a2"
    (tmp_path / "shard").write_bytes(bytes.fromhex(stored))
    records = shards.Shards([epath.Path(tmp_path / "shard")], [2], "tfrecord")
    assert [records[0], records[1]] == [b"freqjax", b""]


@pytest.mark.parametrize("format", FORMATS)
@given(st.lists(st.integers(0, 25), min_size=1, max_size=4), st.randoms())
def test_records_can_be_read_in_any_order(tmp_path_factory, format, lengths, random):
    folder, expected = epath.Path(tmp_path_factory.mktemp("shards")), []
    for shard, length in enumerate(lengths):
        own = [f"{shard} {n}".encode() * n for n in range(length)]
        prepared.write_shard(folder / str(shard), own, format)
        expected += own
    records = shards.Shards([folder / str(n) for n in range(len(lengths))], lengths, format)
    order = random.sample(range(len(expected)), len(expected))
    assert [records[n] for n in order] == [expected[n] for n in order]


def test_threads_read_each_file_once_and_few_records_are_held(monkeypatch):
    opened, closed = [], []

    def read(file):
        opened.append(file)
        yield from (f"{file}{n}".encode() for n in range(100))
        closed.append(file)

    monkeypatch.setitem(shards.READERS, "tfrecord", read)
    records = shards.Shards("abc", [100] * 3, "tfrecord")
    for n, record in enumerate(cache.in_threads(records.__getitem__, range(300))):
        assert record == records[n] == f"{'abc'[n // 100]}{n % 100}".encode()
        assert len(records._recent) < 20
    assert opened == closed == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("format", "damage", "message"),
    [
        ("tfrecord", lambda data: data[:-9], "its end is missing"),
        ("tfrecord", lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum"),
        ("tfrecord", lambda data: b"\xff" * 8 + data[8:], "length fails its checksum"),
        ("tfrecord", lambda data: data * 2, r"it has 2 records, but dataset_info\.json says 1"),
        ("tfrecord", lambda data: b"", "it has 0 records"),
        ("array_record", lambda data: data[: len(data) // 2], ""),
    ],
)
def test_a_damaged_shard_is_named_and_never_skipped(tmp_path, format, damage, message):
    (shard,) = prepared.write_masks(tmp_path, format=format).glob("*train*00001-of*")
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(InputError, match=rf"^{shard} is damaged \(.*{message}"):
        task_on(shard.parent, max_bad_files=9)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("roofs-train.tfrecord-00000-of-00002", "00000-of-00002 is missing"),
        ("features.json", "has no features.json"),
    ],
)
def test_a_missing_file_is_named(tmp_path, name, message):
    folder = prepared.write_masks(tmp_path)
    (folder / name).unlink()
    with pytest.raises(InputError, match=message):
        task_on(f"tfds:{folder}")


def test_a_record_that_does_not_fit_its_description_is_a_bad_example(tmp_path):
    folder = prepared.write_masks(tmp_path)
    prepared.write_shard(folder / "roofs-train.tfrecord-00001-of-00002", [b"\xff\xff"], "tfrecord")
    with pytest.raises(InputError, match=r"train example 2 does not hold image as features\.json"):
        task_on(folder)
    assert len(task_on(folder, max_bad_files=1).data("train")) == 2


def test_no_module_that_the_data_names_is_imported(tmp_path, monkeypatch):
    folder = prepared.write_masks(tmp_path)
    (tmp_path / "own_feature.py").write_text(
        "import tensorflow_datasets as tfds\nclass Image(tfds.features.Image): pass"
    )
    monkeypatch.syspath_prepend(tmp_path)
    file = folder / "features.json"
    file.write_text(file.read_text().replace(tfds.features.Image.__module__, "own_feature"))
    with pytest.raises(InputError, match=r"own_feature\.Image, and freqjax imports no code"):
        task_on(folder)
    assert "own_feature" not in sys.modules
    __import__("own_feature")
    assert len(task_on(folder).data("train")) == 3


def test_the_description_that_tfds_4_0_wrote(tmp_path):
    folder, module = prepared.write_masks(tmp_path), "tensorflow_datasets.core.features"
    content = {
        key: {
            "type": f"{module}.image_feature.Image",
            "content": {"shape": [None, None, bands], "dtype": "uint8", "encoding_format": "png"},
        }
        for key, bands in (("image", 3), ("mask", 1))
    }
    features = {"type": f"{module}.features_dict.FeaturesDict", "content": content}
    (folder / "features.json").write_text(json.dumps(features))
    info = json.loads((folder / "dataset_info.json").read_text())
    del info["fileFormat"]
    (folder / "dataset_info.json").write_text(json.dumps(info))
    assert task_on(folder).data("train")[1].labels.tolist() == prepared.stripes(1, 2).tolist()


def test_names_versions_configs_and_folders(tmp_path, monkeypatch):
    old, new = (prepared.write_masks(tmp_path, version=x) for x in ("1.9.0", "1.10.0"))
    prepared.write_masks(tmp_path, version="2.0.0").rename(old.with_name("2.0.0.incompleteX"))
    for path in ("tfds:roofs", f"tfds:{new.parent}", new.parent, new):
        assert found(path, tmp_path) == new
    assert found("tfds:roofs:1.9.0", tmp_path) == found("tfds:roofs:1.9.*", tmp_path) == old
    small = prepared.write_masks(tmp_path, "towns/small")
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    assert found("tfds:towns", tmp_path / "elsewhere") == small
    prepared.write_masks(tmp_path, "towns/large")
    assert found("tfds:towns/small") == small
    with pytest.raises(InputError, match="has the configs large, small"):
        found("tfds:towns")
    with pytest.raises(InputError, match="holds no prepared TFDS data set"):
        found(f"tfds:{tmp_path}/nothing")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("coco", ["coco/2017_panoptic"]),
        ("lvis", ["lvis", "--beam_pipeline_options=runner=FnApiRunner"]),
        ("my roofs; ls", ["my roofs; ls"]),
    ],
)
def test_the_command_for_a_data_set_that_is_not_prepared(tmp_path, name, arguments):
    with pytest.raises(InputError, match="is not prepared") as caught:
        found(f"tfds:{name}", tmp_path / "my data")
    command = shlex.split(str(caught.value).splitlines()[-1])
    assert command[1:] == ["build", arguments[0], f"--data_dir={tmp_path}/my data", *arguments[1:]]


def test_a_bucket_that_cannot_be_listed(monkeypatch):
    def fail(*_):
        raise ImportError("Please install gcsfs")

    monkeypatch.setattr(finding, "_newest", fail)
    with pytest.raises(InputError, match=r"Cannot list gs://bucket/roofs \(Please install gcsfs"):
        found("gs://bucket/roofs")


def read_from_the_bucket():
    """Runs in a process of its own, whose only bucket is the mock."""
    for path, cache_dir in (
        ("gs://bucket/tfrecord/roofs", ""),
        ("tfds:roofs", "gs://bucket/array_record"),
    ):
        data = task_on(path, cache_dir=cache_dir).data("train")
        print(*(data[n].labels[0, 0] for n in range(len(data))))
    print("tensorflow" in sys.modules)


def test_both_formats_are_read_from_a_bucket(tmp_path):
    script = "from tests.data.test_tfds_files import *\nread_from_the_bucket()"
    with bucket.serve(str(tmp_path)) as (objects, environment):
        for format in FORMATS:
            for file in prepared.write_masks(tmp_path / format, format=format).iterdir():
                objects[str(file.relative_to(tmp_path))] = 1, file.read_bytes()
        result = subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | environment | {"JAX_PLATFORMS": "cpu"},
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
    assert result.stdout.splitlines() == ["0 1 0", "0 1 0", "False"], result.stderr
