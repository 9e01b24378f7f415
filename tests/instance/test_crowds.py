"""CVAT's brush masks are objects, and real crowds stay crowds."""

import logging

import pytest

from freqjax.runs import prepare_task
from tests import coco

RUNS = {"counts": [0, 800, 80 * 96 - 800], "size": [80, 96]}


@pytest.mark.parametrize(
    ("policy", "crowds"), [("auto", [0, 1]), ("keep", [1, 1]), ("objects", [0, 0])]
)
def test_a_brush_mask_beside_a_crowd(policy, crowds, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("freqjax"), "propagate", True)
    caplog.set_level(logging.INFO, "freqjax")
    content = coco.draw(tmp_path, 3)
    for entry in content["annotations"][:2]:
        entry.update(segmentation=RUNS, iscrowd=1, bbox=None)
    content["annotations"][0]["attributes"] = {"occluded": False}
    coco.write(tmp_path / "annotations.json", content)
    config = coco.tiny_config({"data.path": tmp_path, "data.val_split": "", "data.crowds": policy})
    data = prepare_task(config).data("train")
    assert [entry["iscrowd"] for entry in data.annotations(data[0])] == crowds
    assert len(data[0].classes) == crowds.count(0)
    assert (f"{sum(crowds)} annotations with iscrowd=1 are crowds" in caplog.text) == any(crowds)
