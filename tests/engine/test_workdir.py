"""The best checkpoint is judged fairly, and a work directory's other files are safe."""

import json
import math
import shutil

import pytest

from freqjax import engine, runs
from freqjax.runs.workdirs import default_workdir
from tests import folders
from tests.engine.test_loop import Regression, logged, train


def best(workdir):
    checkpoints = engine.Checkpoints(workdir)
    return [(n, checkpoints.read_info("best", n).score) for n in checkpoints.steps("best")]


def strict_lines(path):
    return [json.loads(line, parse_constant=pytest.fail) for line in path.read_text().splitlines()]


def test_a_score_that_is_not_a_number_is_never_best(tmp_path):
    train(tmp_path, Regression(scores=[math.nan, 0.0, math.nan]), eval_every=2)
    assert best(tmp_path) == [(4, 0.0)]
    scores = [r["val/score"] for r in strict_lines(tmp_path / "metrics.jsonl") if "loss" not in r]
    assert scores == [None, 0.0, None]


@pytest.mark.parametrize(("again", "expected"), [(0.2, (6, 0.4)), (0.5, (2, 0.9))])
def test_the_best_is_scored_again_when_the_validation_data_changes(tmp_path, again, expected):
    train(tmp_path, Regression(scores=[0.9, 0.8]), steps=4, eval_every=2)
    task = Regression(scores=[again, 0.1, 0.4])  # Of the best, of step 4 and of step 6.
    task.facts["validation"] = "mended"
    train(tmp_path, task, eval_every=2)
    assert best(tmp_path) == [expected]


@pytest.mark.parametrize(
    "text", ['{"step": 100, "loss": 0.3}\n', '{"epoch": 1}\n', "[1]\n", "step,loss\n1,0.3\n"]
)
def test_another_programs_log_is_left_alone(tmp_path, text):
    (tmp_path / "metrics.jsonl").write_text(text)
    train(tmp_path, Regression(), steps=2)
    train(tmp_path, Regression(), steps=3)
    assert (tmp_path / "metrics.jsonl").read_text() == text
    assert [r["step"] for r in strict_lines(tmp_path / "freqjax-metrics.jsonl")] == [1, 2, 3]


def test_the_log_of_a_run_whose_checkpoints_are_gone_is_kept(tmp_path):
    train(tmp_path, Regression(), steps=3)
    before = (tmp_path / "metrics.jsonl").read_text()
    shutil.rmtree(tmp_path / "checkpoints")
    train(tmp_path, Regression(), steps=1)
    assert [path.read_text() for path in tmp_path.glob("metrics-earlier-*")] == [before]
    assert len(logged(tmp_path, "loss")) == 1


def test_another_programs_lock_file_is_left_alone(tmp_path):
    (tmp_path / "lock").write_text("notes")
    with pytest.raises(ValueError, match="lock is another program's"), engine.exclusive(tmp_path):
        pass
    assert (tmp_path / "lock").read_text() == "notes"


def test_a_folder_with_only_a_best_checkpoint_or_an_export_is_not_started_again(tmp_path):
    train(tmp_path / "run", Regression(scores=[0.5]), steps=1)
    shutil.rmtree(tmp_path / "run/checkpoints/latest")
    with pytest.raises(ValueError, match=r"lost checkpoints/latest.*train\.init_from"):
        runs.train(folders.tiny_config({}), tmp_path / "run")
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).touch()
    with pytest.raises(ValueError, match="holds an export"):
        runs.train(folders.tiny_config({}), tmp_path)


def test_data_sets_of_one_name_get_their_own_default_work_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cracks", "tumours"):
        (tmp_path / name / "data").mkdir(parents=True)
    first = default_workdir("configs/semantic.py", "cracks/data")
    checkpoints = engine.Checkpoints(first)
    with checkpoints.writing():
        config = {"data": {"path": str(tmp_path / "cracks/data")}}
        checkpoints.save("latest", engine.Info(1, config, ()))
    assert first == default_workdir("semantic", "cracks/data") == "runs/semantic-data"
    assert default_workdir("semantic", "tumours/data").startswith("runs/semantic-data-")
    (tmp_path / "cracks").rename(tmp_path / "moved")
    assert default_workdir("semantic", "moved/data") == first
