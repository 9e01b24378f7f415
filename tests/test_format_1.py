"""Checkpoints of format 1 open, whole, and predict what they did. Never write these files anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import freqjax
from freqjax import runs
from freqjax.config import make_config
from tests import folders
from tests.checks import assert_close

FORMAT_1 = Path(__file__).parent / "checkpoints/format_1"


def predict(workdir, task, images):
    predictor = freqjax.load(workdir)
    if task == "semantic":
        return {"labels": predictor(images)}
    if task == "instance":
        found = predictor(images[0])
        return {
            "boxes": found.boxes,
            "scores": found.scores,
            "classes": found.classes,
            "areas": found.masks.sum((1, 2)),
        }
    return {"volume": predictor(*images).volume}


@pytest.mark.parametrize("task", ["semantic", "instance", "correspondence"])
def test_it_predicts_the_same(task):
    expected = dict(np.load(FORMAT_1 / f"{task}.npz"))
    assert_close(predict(FORMAT_1 / task, task, expected.pop("images")), expected, 1e-4)


def test_a_run_of_the_first_release_trains_on(tmp_path, slow):
    shutil.copytree(FORMAT_1 / "semantic", tmp_path / "run")
    record = json.loads((tmp_path / "run/checkpoints/latest/60/info/metadata").read_text())
    overrides = {
        "data.path": str(folders.write_folder(tmp_path / "data")),
        "train.steps": "62",
        "data.val_split": "",
    }
    runs.train(make_config(record["config"], overrides), tmp_path / "run")
    last = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    assert last["step"] == 62
    before = np.load(FORMAT_1 / "semantic.npz")
    assert (freqjax.load(tmp_path / "run")(before["images"]) == before["labels"]).mean() > 0.9
