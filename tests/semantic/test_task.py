import numpy as np
import pytest
from PIL import Image

from freqjax.config import read_config
from freqjax.metrics import Confusion
from freqjax.reporting import semantic as report
from freqjax.runs import prepare_task
from tests.folders import tiny_config, write_folder


def test_classes_come_from_the_masks_when_nothing_names_them(tmp_path):
    (write_folder(tmp_path) / "classes.txt").unlink()
    task = prepare_task(tiny_config({"data.path": tmp_path}))
    assert task.class_names == ("0", "1", "2")
    Image.new("L", (32, 24), 128).save(tmp_path / "masks/train/train0.png")
    with pytest.raises(ValueError, match=r"128 in 1 masks.*train0\.png"):
        prepare_task(tiny_config({"data.path": tmp_path}))


def test_class_balance_keeps_the_mean_weight_of_a_pixel_at_one():
    task = prepare_task(read_config("quickstart", {"loss.class_balance": "0.5"}))
    pixels = np.array(list(task.data("train").class_pixels().values()))
    assert np.average(task.class_weights, weights=pixels) == pytest.approx(1)
    assert np.ptp(task.class_weights * np.sqrt(pixels / pixels.sum())) < 1e-9


def test_the_mean_leaves_out_absent_classes_and_a_listed_void():
    counts = np.array([[0, 0, 0, 0], [2, 6, 0, 0], [0, 0, 4, 0], [0, 0, 0, 0]])
    scores = report.summarise(
        Confusion(counts),
        Confusion(np.pad(counts, (0, 1))),
        ("void", "a", "b", "absent"),
        void_class=0,
    )
    assert [row["iou"] for row in scores["classes"]] == [None, 0.75, 1.0, None]
    assert scores["miou"] == scores["boundary_iou"] == 0.875
    assert "0.8750" in report.table(scores)
