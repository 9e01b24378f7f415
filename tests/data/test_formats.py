"""One data set in every format, for both segmentation tasks."""

import numpy as np
import pytest

from benchmarks.exports import EXPORTS
from freqjax.data.instance.masks import decode_rle
from freqjax.reporting.survey import describe
from tests.exports import labels_in, objects_in, open_task

TASKS = ("semantic", "instance")


@pytest.mark.parametrize("task_name", TASKS)
@pytest.mark.parametrize("name", EXPORTS)
def test_every_format_gives_the_same_labels(tmp_path, name, task_name):
    export = EXPORTS[name]
    written = export.written(tmp_path, train=2, val=1)
    keys = {"val_split": "val"} | export.keys_for(task_name)
    task = open_task(tmp_path, task_name, **keys)
    assert describe(task).startswith(f"Format: {export.format}\ntrain: 2 examples")
    names = tuple(name.strip("_") for name in task.class_names)  # labelme has _background_.
    assert names == ("background",) * (task_name == "semantic") + export.classes
    for split, data in (("train", task.data("train")), ("val", task.data(keys["val_split"]))):
        for n, scene in zip(range(len(data)), written.scenes(split), strict=True):
            if not data.names[n].endswith(".jpg"):
                np.testing.assert_array_equal(data[n].image, scene.image)
            if task_name == "semantic":
                np.testing.assert_array_equal(data[n].labels, scene.labels)
                continue
            order = np.argsort(data[n].frames[:, 0])
            np.testing.assert_array_equal(data[n].classes[order], scene.classes)
            np.testing.assert_allclose(data[n].frames[order], scene.boxes, atol=0.01)
            masks = [decode_rle(entry["segmentation"]) for entry in data.annotations(data[n])]
            numbers = sum(number * masks[k] for number, k in enumerate(order, start=1))
            np.testing.assert_array_equal(numbers, scene.numbers)


@pytest.mark.parametrize(
    "name", ["coco", "yolo", "labelme", "voc_cvat", "roboflow_masks", "mmsegmentation", "pets"]
)
def test_text_files_as_windows_saves_them_read_alike(tmp_path, name):
    written = EXPORTS[name].written(tmp_path, train=2)
    for path in tmp_path.rglob("*"):
        if path.suffix in (".txt", ".csv", ".yaml", ".json"):
            text = path.read_text().replace(", ", ";" if path.suffix == ".csv" else ", ")
            path.write_text(f"{text}\n\n", encoding="utf-8-sig", newline="\r\n")
    task = open_task(tmp_path, "semantic")
    assert task.class_names == ("background", *written.classes)
    assert labels_in(task) == [scene.labels.tolist() for scene in written.scenes()]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_in_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    EXPORTS["roboflow_masks"].written(tmp_path, train=1)
    (tmp_path / "train/_classes.csv").write_text("Pixel Value,Class\n0,é", encoding)
    with pytest.raises(ValueError, match=r"_classes\.csv is not UTF-8 text; save it as UTF-8"):
        open_task(tmp_path, "semantic")


@pytest.mark.parametrize("task_name", TASKS)
def test_bad_files_are_skipped_on_request_and_listed(tmp_path, task_name):
    EXPORTS["coco"].written(tmp_path, train=4)
    (tmp_path / "train/t000000.png").unlink()
    (tmp_path / "train/t000002.png").write_text("no image")
    both = r"(?s)t000000\.png is missing.*t000002\.png is not an image"
    for limit in (0, 1):
        with pytest.raises(ValueError, match=rf"{both}.*set data\.max_bad_files=2"):
            open_task(tmp_path, task_name, max_bad_files=limit)
    task = open_task(tmp_path, task_name, max_bad_files=2)
    assert [name[-5] for name in task.data("train").names] == ["1", "3"]
    assert describe(task).splitlines()[2] == "2 bad files are skipped:"
    assert "t000002.png is not an image" in describe(task)


def test_masks_of_classes_are_not_taken_for_objects(tmp_path):
    EXPORTS["mmsegmentation"].written(tmp_path, train=1)
    with pytest.raises(ValueError, match=r"hold classes.*data\.mask_values=classes"):
        open_task(tmp_path, "instance")


def test_a_changed_label_file_is_read_again(tmp_path):
    EXPORTS["yolo"].written(tmp_path, train=2)
    assert [len(own) for own in objects_in(open_task(tmp_path, "instance"))] == [3, 3]
    (tmp_path / "labels/train/t000000.txt").unlink()
    assert [len(own) for own in objects_in(open_task(tmp_path, "instance"))] == [0, 3]
