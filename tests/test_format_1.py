"""Checkpoints of format 1 open, whole, and predict what they did. Never write these files anew."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import freqjax
from freqjax import runs
from freqjax.cli import main
from freqjax.config import make_config, resuming
from freqjax.config.keys import SCHEMAS
from freqjax.config.migration import complete_config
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


@pytest.mark.long
def test_a_released_run_resumes_from_its_folder_alone(tmp_path):
    shutil.copytree(FORMAT_1 / "semantic", tmp_path / "run")
    keys = {
        "data.path": folders.write_folder(tmp_path / "data"),
        "train.steps": 62,
        "eval.flip": True,
    }
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert main(["train", f"--workdir={tmp_path / 'run'}", *flags]) == 0
    last = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1])
    assert last["step"] == 62
    before = np.load(FORMAT_1 / "semantic.npz")
    assert freqjax.load(tmp_path / "run").config.eval.flip
    predict = runs.open_run(tmp_path / "run", None, {"eval.flip": "False"}).predictor()
    assert (predict(before["images"]) == before["labels"]).mean() > 0.9


def stored(task):
    file = next((FORMAT_1 / task).glob("checkpoints/*/*/info/metadata"))
    return json.loads(file.read_text())["config"]


@pytest.mark.parametrize("task", SCHEMAS)
def test_a_stored_config_owes_nothing_to_todays_defaults(task, monkeypatch):
    """It fails for a new key until that has an entry in the migration."""
    expected = complete_config(stored(task))
    changed = {key: dataclasses.replace(x, default=object()) for key, x in SCHEMAS[task].items()}
    monkeypatch.setitem(SCHEMAS, task, changed)
    assert complete_config(stored(task)) == expected


def test_the_command_that_began_a_run_resumes_it_though_a_default_has_changed():
    before, now = complete_config(stored("instance")), make_config(stored("instance"))
    assert (before.data.crowds, now.data.crowds) == ("keep", "auto")
    assert resuming.differences(resuming.inherit(now, before), before) == []
    now.data.crowds = "objects"
    assert len(resuming.differences(resuming.inherit(now, before), before)) == 1


def test_a_released_dinov2_stays_frozen():
    config = stored("correspondence")
    config["model"]["backbone"] |= {"name": "dinov2_small", "frozen_stages": -1}
    assert complete_config(config).model.backbone.frozen_stages == 4
