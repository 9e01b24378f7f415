"""COCO folders as people have them, and the batches that are made from them."""

import itertools
import json
import logging

import chex
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from freqjax import ops
from freqjax.data.instance.augment import Augmentation
from freqjax.data.instance.masks import parse_mask
from freqjax.data.instance.split import Example
from freqjax.reporting import instance as report
from freqjax.runs import prepare_task
from freqjax.tasks.base import Stream
from tests import coco
from tests.reopen import reopened


def task_on(root, **overrides):
    return prepare_task(coco.tiny_config({"data.path": root} | overrides))


def changed(root, change):
    """The examples of a one-file folder after `change(content)`."""
    content = coco.draw(root, 3)
    change(content)
    coco.write(root / "labels.json", content)
    return task_on(root, **{"data.val_split": ""}).data("train")


def first(**fields):
    return lambda content: content["annotations"][0].update(fields)


@pytest.mark.parametrize(
    ("train", "val"),
    [
        (
            ("annotations/instances_train2017.json", "train2017"),
            ("annotations/instances_val2017.json", "val2017"),
        ),
        (
            ("annotations/instances_train.json", "images/train"),
            ("annotations/instances_val.json", "images/val"),
        ),
        (("train/_annotations.coco.json", "train"), ("valid/_annotations.coco.json", "valid")),
        (("Train.JSON", "Train/images"), ("validation/labels.json", "validation/images")),
    ],
)
def test_layouts(tmp_path, train, val):
    for (file, folder), count in ((train, 4), (val, 2)):
        coco.write(tmp_path / file, coco.draw(tmp_path / folder, count, seed=count))
    (tmp_path / "._train.json").write_bytes(b"\0")
    task = task_on(tmp_path)
    assert (len(task.data("train")), len(task.data("val"))) == (4, 2)
    assert task.class_names == ("red", "blue", "green")
    assert (task.record.category_ids, task.record.most_instances) == ([0, 7, 2**40], 2)
    with pytest.raises(ValueError, match="no split 'tset': it needs the COCO file"):
        task.data("tset")


def test_one_file_is_divided_and_another_folder_is_scored_whole(tmp_path):
    coco.write(tmp_path / "a/annotations.json", coco.draw(tmp_path / "a", 21))
    coco.write(tmp_path / "a/run/scores.json", {})
    task = task_on(tmp_path / "a")
    train, val = task.data("train").names, task.data("val").names
    assert (len(train), len(val), len({*train, *val})) == (19, 2, 21)
    assert reopened(task).data("val").names == val
    coco.write(tmp_path / "b/annotations.json", coco.draw(tmp_path / "b", 3, seed=1))
    assert len(reopened(task, tmp_path / "b").data("val")) == 3


def test_categories_are_matched_by_name(tmp_path):
    coco.write_folder(tmp_path)
    path = tmp_path / "annotations/instances_val2017.json"
    expected, content = task_on(tmp_path).data("val")[0].classes, json.loads(path.read_text())
    for entry in content["categories"]:
        entry["id"] = -entry["id"]
    for entry in content["annotations"]:
        entry["category_id"] = -entry["category_id"]
    coco.write(path, content)
    data = task_on(tmp_path).data("val")
    np.testing.assert_array_equal(data[0].classes, expected)
    assert data.ids_of(["blue", "pink"]) == [-7, None]
    content["categories"][0]["name"] = "Red"
    coco.write(path, content)
    with pytest.raises(ValueError, match=r"(?s)instances_val2017.*does not list.*Red"):
        task_on(tmp_path)


def as_rle(content, compressed):
    entry = content["annotations"][0]
    rle = parse_mask(entry["segmentation"], (80, 96)).rle()
    counts = rle["counts"] if compressed else parse_mask(rle, (80, 96)).counts.tolist()
    entry["segmentation"] = rle | {"counts": counts}


@pytest.mark.parametrize(
    "change",
    [
        lambda content: as_rle(content, compressed=True),
        lambda content: as_rle(content, compressed=False),
        first(bbox=None, area=None, iscrowd=None, id=None),
        first(iscrowd=False, id=1),
        first(image_id="0", category_id="0", iscrowd="0"),
        lambda content: content["images"][0].update(height="80", width="96.0"),
        lambda content: content["annotations"][0]["segmentation"].insert(0, [1, 1, 2, 2]),
        lambda content: first(segmentation=content["annotations"][0]["segmentation"][0])(content),
        lambda content: content["images"][0].update(height=None, width=0, file_name=".\\0.png"),
    ],
)
def test_other_forms_of_one_annotation_read_alike(tmp_path, change):
    clean, other = changed(tmp_path / "a", lambda _: None), changed(tmp_path / "b", change)
    assert other.annotations(other[0]) == clean.annotations(clean[0])
    np.testing.assert_array_equal(other[0].frames, clean[0].frames)
    assert np.unpackbits(other[0].masks ^ clean[0].masks).mean() < 1e-3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (first(segmentation=[]), "annotation 0 of 0.png has no segmentation"),
        (first(segmentation=[[1, 2, 3]]), "annotation 0 of 0.png has a polygon"),
        (first(segmentation=[[1, 2, 3, 4, 1e12, 6]]), "annotation 0 of 0.png has a point far"),
        (first(segmentation=[[1, 2, 3, 4, float("nan"), 6]]), "annotation 0 of 0.png has a point"),
        (first(segmentation={"size": [96, 80], "counts": [7680]}), r"size \[96, 80\]"),
        (first(segmentation={"size": [80, 96], "counts": [5, 5]}), "do not add up"),
        (first(segmentation={"size": [80, 96], "counts": "é~"}), "do not add up"),
        (first(segmentation={"size": [80, 96], "counts": "ooooo"}), "do not add up"),
        (first(bbox=[1, 2]), r"annotation 0 of 0.png has the bbox \[1, 2\]"),
        (first(category_id=5), "annotation 0 of 0.png has the unlisted category_id 5"),
        (first(image_id="a"), "annotation 0 has the unlisted image_id 'a'"),
        (lambda content: content["images"][1].update(id=0), "0.png and 1.png share the id 0"),
        (
            lambda content: content["images"][1].update(file_name="no.png"),
            r"no\.png is missing",
        ),
        (
            lambda content: content["images"][0].update(width=80, height=96),
            r"0\.png is 96x80.*EXIF",
        ),
        (lambda content: content.pop("categories"), 'needs a list of objects called "categories"'),
        (lambda content: content["annotations"].clear(), "no object with a mask"),
        (
            lambda content: content["annotations"].extend(content["annotations"] * 5000),
            "over 10000",
        ),
    ],
)
def test_what_is_broken_is_named(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        changed(tmp_path, change)


@pytest.mark.parametrize(
    ("change", "trained", "warning"),
    [
        (first(iscrowd=1), 1, ""),
        (first(segmentation=[[5, 5, 9, 5, 7, 5]]), 1, "cover no pixel"),
        (first(bbox=[0, 0, 1, 1]), 2, "differs from their mask"),
    ],
)
def test_what_is_not_trained_on_is_scored_and_reported(
    tmp_path, caplog, monkeypatch, change, trained, warning
):
    monkeypatch.setattr(logging.getLogger("freqjax"), "propagate", True)
    data = changed(tmp_path, change)
    assert (len(data[0].classes), len(data.annotations(data[0]))) == (trained, 2)
    assert warning in caplog.text
    assert ("annotation 0 of 0.png" in caplog.text) == bool(warning)


def test_caps_follow_the_data_and_a_lower_one_is_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("freqjax"), "propagate", True)
    changed(
        tmp_path, lambda content: content["annotations"].extend(content["annotations"][:1] * 998)
    )
    options = {"data.val_split": "", "augment.crop_size": "96,96"}
    task = task_on(tmp_path, **options)
    assert (task.model.max_detections, task.model.proposals) == (1500, 4000)
    assert sorted(next(task.batches(Stream(), 3, 0))["valid"].sum(axis=1)) == [0, 2, 1000]
    capped = task_on(tmp_path, **options, **{"data.max_instances": 10, "data.keep_empty": False})
    assert "1 images have more objects than data.max_instances=10" in caplog.text
    assert sorted(next(capped.batches(Stream(), 4, 0))["valid"].sum(axis=1)) == [2, 2, 10, 10]


def test_wide_and_tall_batches_take_turns_and_resume_exactly(tmp_path):
    task = task_on(coco.write_folder(tmp_path))
    batches = list(itertools.islice(task.batches(Stream(), 2, 0), 12))
    shapes = [batch["image"].shape[1:3] for batch in batches]
    assert (shapes.count((64, 96)), shapes.count((96, 64))) == (9, 3)
    chex.assert_trees_all_equal(
        list(itertools.islice(task.batches(Stream(), 2, 10), 7)), batches[5:]
    )


@settings(max_examples=25)
@given(st.integers(0, 999))
def test_masks_and_boxes_stay_on_their_objects(seed):
    rng = np.random.default_rng(seed)
    triangle = parse_mask([[20, 10, 110, 30, 40, 85]], (90, 120))
    image = (
        Image.fromarray(triangle.crop(np.array([0, 0, 120, 90]), 512))
        .convert("RGB")
        .resize((120, 90))
    )
    frame = triangle.bounds()
    packed = np.packbits(triangle.crop(frame, 128), axis=-1)
    example = Example(0, np.asarray(image), np.array([1], np.int32), frame[None], packed[None], b"")
    out = Augmentation((96, 96), 2, (64, 128), 400)(example, rng)
    assert out["valid"].tolist() == [True, False]
    canvas, painted = np.array([0.0, 0, 96, 96]), out["image"][..., 0] > 127
    mask = ops.reframe_masks(
        np.unpackbits(out["masks"][0], axis=-1), out["frames"][0], canvas, size=96
    )
    assert (mask != painted).mean() < 0.01
    ys, xs = np.nonzero(painted)
    np.testing.assert_allclose(
        out["boxes"][0], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=3
    )


@pytest.mark.parametrize(
    ("folder", "images", "annotations", "classes"),
    [
        ("coco", 100, 852, 80),
        ("pennfudan", 145, 353, 1),
        ("formats/coco_roboflow", 3, 72, 10),
        ("formats/coco_labelme", 3, 12, 20),
    ],
)
def test_real_folders_load_whole_and_their_truth_scores_one(
    real_data, folder, images, annotations, classes
):
    task = task_on(real_data / folder)
    splits = [task.data("train"), task.data("val")]
    examples = [(data, data[n]) for data in splits for n in range(len(data))]
    truth = [entry for data, example in examples for entry in data.annotations(example)]
    assert (len(examples), len(truth), len(set(task.class_names))) == (images, annotations, classes)
    results = [entry | {"score": 1} for entry in truth if not entry["iscrowd"]]
    assert sum(len(example.classes) for _, example in examples) == len(results)
    sizes = {example.id: example.image.shape[:2] for _, example in examples}
    scores = report.summarise(sizes, splits[0].categories, truth, results, 100)
    assert (scores["mask_ap"], scores["box_ap"]) == pytest.approx((1, 1))
