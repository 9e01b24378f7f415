"""When a prepared copy is found again, on a disk and in a bucket."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from freqjax.data import cache, digests, pipeline
from freqjax.data.formats import checking
from freqjax.data.semantic.layout import find_layout
from freqjax.data.semantic.split import SemanticSplit
from freqjax.runs import prepare_task
from tests import bucket, coco, folders, pairs
from tests.launch import ROOT


@pytest.fixture
def root(tmp_path):
    return folders.write_folder(tmp_path / "data")


def open_split(root):
    return SemanticSplit(root, find_layout(root).find("val"), cache_dir=str(root.parent / "cache"))


def copy_of(root):
    """With other times and inodes, as on another machine."""
    return shutil.copytree(root, root.with_name("elsewhere"), copy_function=shutil.copy)


def copies(folder):
    return sorted(folder.glob("cache/freqjax/*/*/*/*/dataset_info.json"))


def paint(path, label):
    """Keeps the file's size and its mtime."""
    before = path.stat()
    Image.new("L", (32, 24), label).save(path, compress_level=0)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("task", "helper"), [("semantic", folders), ("instance", coco), ("correspondence", pairs)]
)
def test_data_that_was_copied_elsewhere_is_not_prepared_again(tmp_path, task, helper):
    def names(root):
        config = helper.tiny_config({"data.path": root, "data.cache_dir": tmp_path / "cache"})
        return prepare_task(config).data("train").names

    root = helper.write_folder(tmp_path / "data")
    expected, prepared = names(root), copies(tmp_path)
    assert names(copy_of(root)) == expected
    assert copies(tmp_path) == prepared != []


def test_messages_name_the_files_where_they_are_now(root):
    (root / "images/val/val1.png").write_bytes(b"")
    open_split(root)
    moved = copy_of(root)
    data = open_split(moved)
    damaged, _, stray = data.problems(2)
    assert damaged.startswith(f"{moved}/images/val/val1.png is not an image")
    assert f"such as {moved}/masks/val/val0.png" in stray
    assert data[0].name == f"{moved}/images/val/val0.png"
    assert len(copies(root.parent)) == 1


def test_a_renamed_example_gets_its_new_name(root):
    open_split(root)
    for folder in ("images", "masks"):
        (root / folder / "val/val2.png").rename(root / folder / "val/val3.png")
    assert open_split(root).names[2] == "images/val/val3.png"


def test_only_changed_files_are_read_again_whatever_their_size_and_mtime(root, monkeypatch):
    read, digest, mask = [], digests._digest, root / "masks/val/val0.png"
    monkeypatch.setattr(digests, "_digest", lambda file: read.append(file) or digest(file))
    paint(mask, 1)
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", 1000)
    open_split(root)
    monkeypatch.setattr(digests, "_SETTLED_SECONDS", -1000)
    open_split(root)
    assert len(read) == 2 * 6  # Files that had only just been written were not remembered.
    read.clear()
    assert (open_split(root)[0].labels == 1).all()
    assert not read

    before = mask.stat()
    while mask.stat().st_ctime_ns == before.st_ctime_ns:
        paint(mask, 2)
    assert (mask.stat().st_size, mask.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    assert (open_split(root)[0].labels == 2).all()
    assert read == [mask]


def test_no_copy_is_kept_of_data_that_changed_while_it_was_prepared(root, monkeypatch):
    build = cache._build

    def change_and_build(*arguments):
        paint(root / "masks/val/val0.png", 2)
        return build(*arguments)

    monkeypatch.setattr(cache, "_build", change_and_build)
    with pytest.raises(ValueError, match=r"val0\.png changed while the data was being prepared"):
        open_split(root)
    assert not copies(root.parent)


def test_a_passing_read_error_is_not_recorded_in_the_copy(root, monkeypatch):
    read = checking.read_image

    def fail_once(record):
        if record.image.name == "val1.png":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return read(record)

    with monkeypatch.context() as patch:
        patch.setattr(checking, "read_image", fail_once)
        with pytest.raises(ValueError, match=r"Cannot read .*val1\.png"):
            open_split(root)
    assert not open_split(root).problems(3)


def start_on_new_machines(folder):
    """Runs in a process of its own, whose only bucket is the mock."""
    import gcsfs

    assert gcsfs.GCSFileSystem is not gcsfs.core.GCSFileSystem

    def start(root, disk):
        os.environ["TFDS_DATA_DIR"] = str(folder / disk)
        data = SemanticSplit(root, find_layout(root).find("val"), cache_dir="gs://bucket/cache")
        print(data[0].labels.min())

    start(folder / "data", "first")
    start(copy_of(folder / "data"), "second")
    paint(folder / "data/masks/val/val0.png", 2)
    start(folder / "data", "third")


def test_a_bucket_holds_one_copy_after_the_data_was_moved_and_changed(root, tmp_path):
    script = f"from tests.data.test_cache import *\nstart_on_new_machines(Path({str(tmp_path)!r}))"
    with bucket.serve(str(tmp_path)) as (objects, environment):
        result = subprocess.run(
            [sys.executable, "-c", script],
            env=os.environ | environment | {"JAX_PLATFORMS": "cpu"},
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
    assert result.stdout.split() == ["-1", "-1", "2"], result.stderr
    (newest,) = tmp_path.glob("third/freqjax/*/*/")
    assert {Path(name).parts[3] for name in objects} == {newest.name}


def test_the_pipeline_has_a_thread_for_each_cpu_that_it_may_use(monkeypatch):
    asked, options = [], pipeline.grain.ReadOptions
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {4, 5, 6}, raising=False)
    monkeypatch.setattr(pipeline.grain, "ReadOptions", lambda **o: asked.append(o) or options(**o))
    assert list(pipeline.own_examples("ab")) == [(0, "a"), (1, "b")]
    assert asked[0]["num_threads"] == 3
