"""`train.py`, `eval.py` and `freqjax.load`, from a folder to scores."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from PIL import Image

import freqjax
from freqjax import runs
from freqjax.cli import main, process
from freqjax.metrics import Confusion
from freqjax.runs.starting_weights import StartingWeights
from tests.folders import TINY, tiny_config, write_folder

ROOT = Path(__file__).parents[2]


def training(root, **overrides):
    options = {"data.path": root / "data", "train.steps": 40, "train.eval_every": 20}
    options |= {"loss.dice": 1, "optimizer.learning_rate": 0.02, "model.backbone.weights": ""}
    flags = [f"--config.{key}={value}" for key, value in (TINY | options | overrides).items()]
    return ["--config=quickstart", f"--workdir={root / 'run'}", *flags]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Trained by the script on one device; the tests then open it on four."""
    root = tmp_path_factory.mktemp("trained")
    write_folder(root / "data")
    command = [sys.executable, ROOT / "train.py", *training(root, **{"data.path": "data"})]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "images/s" in result.stderr
    assert "WARNING" not in result.stderr
    return root


def test_eval_load_and_validation_agree(trained, tmp_path, capsys):
    flags = [f"--output={tmp_path / 'new/scores.json'}", f"--picture={tmp_path / 'p.png'}"]
    assert main(["eval", f"--workdir={trained / 'run'}", *flags]) == 0
    assert "green" in capsys.readouterr().out
    assert Image.open(tmp_path / "p.png").width > 500
    scores = json.loads((tmp_path / "new/scores.json").read_text())
    assert (scores["num_examples"], scores["step"]) == (3, 40)
    assert scores["miou"] > 0.6
    validation = json.loads((trained / "run/metrics.jsonl").read_text().splitlines()[-1])
    assert scores["miou"] == pytest.approx(validation["val/miou"], abs=1e-6)

    predict, total = freqjax.load(trained / "run"), Confusion.empty(3)
    assert predict.class_names == ("red", "green", "blue")
    data = runs.open_run(trained / "run").task.data("val")
    for example in (data[n] for n in range(3)):
        total += Confusion.of(
            example.labels, predict(example.image), num_classes=3, ignore_label=-1
        )
    assert total.iou().mean() == pytest.approx(scores["miou"])
    assert predict(np.zeros((2, 9, 7, 3), np.uint8)).shape == (2, 9, 7)


def test_eval_on_other_data_with_another_protocol(trained, tmp_path):
    flags = [f"--data={write_folder(tmp_path / 'other')}", "--split=train", "--step=best"]
    flags += ["--config.eval.scales", "0.75,1", "--config.eval.flip", f"--output={tmp_path / 's'}"]
    assert main(["eval", f"--workdir={trained / 'run'}", *flags]) == 0
    scores = json.loads((tmp_path / "s").read_text())
    assert scores["num_examples"] == 6
    assert (scores["protocol"]["scales"], scores["protocol"]["flip"]) == ([0.75, 1], True)


def test_a_run_resumes_on_another_mesh(trained, tmp_path, capsys):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    assert main(["train", *training(tmp_path, **{"train.steps": 42, "train.fsdp": 2})]) == 0
    assert "Resuming from step 40" in capsys.readouterr().out
    records = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    losses = {record["step"]: record["loss"] for record in records if "loss" in record}
    assert list(losses) == [40, 42]
    assert losses[42] < losses[40]


def test_a_resumed_run_never_holds_out_what_it_has_trained_on(trained, tmp_path, capsys):
    for folder in list(write_folder(tmp_path / "data").glob("*/val")):
        shutil.rmtree(folder)
    shutil.copytree(trained / "run", tmp_path / "run")
    assert main(["train", *training(tmp_path)]) == 0
    output = capsys.readouterr().out
    assert "So this run does not validate" in output
    assert "now scores" not in output


def test_a_run_refuses_another_experiment_and_other_classes(trained, tmp_path, capsys):
    assert main(["train", *training(trained, seed=5)]) == 1
    assert "seed: 0 there, 5 now" in capsys.readouterr().err
    other = write_folder(tmp_path)
    (other / "classes.txt").write_text("green\nred\nblue\n")
    assert main(["train", *training(trained, **{"data.path": other})]) == 1
    assert "was trained on the classes" in capsys.readouterr().err
    assert main(["eval", f"--workdir={trained / 'run'}", f"--data={other}"]) == 1
    assert "the data lists ('green', 'red', 'blue')" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.step": 5}, "Did you mean train.steps?"),
        ({"data.path": ""}, "--config.data.path=DIR"),
        ({"data.path": "/no/such/folder"}, "/no/such/folder does not exist"),
        ({"data.ignore_label": 2}, "255 in 6 masks"),
        ({"data.val_split": "test"}, "no split 'test'"),
        ({"loss.class_weights": "1,2"}, "2 entries for 3 classes"),
        ({"model.backbone.weights": "absent.safetensors"}, "absent.safetensors does not exist"),
        ({"data.class_names": ",".join(map(str, range(300)))}, "one of the 300 classes"),
        ({"data.cache_dir": "scheme://bucket/cache"}, "a folder or a gs:// path"),
        ({"model.backbone.grc_grid": "1,8"}, "smaller than model.backbone.grc_grid"),
        ({"data.num_classes": 4}, "the data has 3"),
        ({"train.batch_size": 6}, "Try a batch of 8"),
    ],
)
def test_mistakes_end_in_a_short_message(tmp_path, capsys, overrides, message):
    write_folder(tmp_path / "data")
    assert main(["train", *training(tmp_path, **overrides)]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) <= 3
    assert not (tmp_path / "run").exists()


def test_a_mask_of_0_and_255_does_not_train_with_its_foreground_ignored(tmp_path, capsys):
    for path in write_folder(tmp_path / "data").glob("masks/*/*.png"):
        Image.open(path).point(lambda value: 255 * (value > 0)).save(path)
    assert main(["train", *training(tmp_path)]) == 1
    assert "one class only" in capsys.readouterr().err


def test_eval_needs_a_checkpoint(tmp_path, capsys):
    assert main(["eval", f"--workdir={tmp_path / 'absent'}"]) == 1
    assert "holds no checkpoint" in capsys.readouterr().err
    assert not (tmp_path / "absent").exists()


def test_eval_and_training_leave_pictures(trained):
    assert main(["eval", f"--workdir={trained / 'run'}"]) == 0
    assert Image.open(trained / "run/scores_worst.png").width > 500
    assert Image.open(trained / "run/scores_confusion.png").size == (212, 212)
    (events,) = (trained / "run/tensorboard").glob("events*")
    assert events.read_bytes().count(b"\x89PNG") == 2


@pytest.mark.parametrize(
    ("names", "afresh"),
    [("a,b,c", "auxiliary_head/conv_seg, decode_head/conv_seg"), ("red,green,blue", "none")],
)
def test_fine_tuning_keeps_all_but_the_layers_of_other_classes(trained, capsys, names, afresh):
    config = tiny_config(
        {
            "data.path": trained / "data",
            "data.class_names": names,
            "train.init_from": trained / "run",
        }
    )
    task, earlier = runs.prepare_task(config), runs.open_run(trained / "run")
    process.set_up()
    loaded = StartingWeights(config, task).put_into(
        jax.tree.map(np.zeros_like, earlier.variables), task
    )
    assert capsys.readouterr().out.endswith(f"start afresh: {afresh}\n")
    assert np.any(loaded["params"]["decode_head"]["conv_seg"]["kernel"]) == (afresh == "none")
    chex.assert_trees_all_equal(loaded["batch_stats"], earlier.variables["batch_stats"])


def test_fine_tuning_by_command_into_a_default_work_directory(
    trained, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = {
        "train.init_from": trained / "run",
        "data.class_names": "a,b,c,d",
        "train.steps": 1,
        "data.val_split": "",
    }
    flags = [flag for flag in training(trained, **options) if not flag.startswith("--workdir")]
    assert main(["train", *flags, "--config.model.backbone.width=16"]) == 1
    assert "does not fit at backbone/" in capsys.readouterr().err
    assert main(["train", *flags]) == 0
    assert "start afresh: auxiliary_head/conv_seg" in capsys.readouterr().out
    assert freqjax.load("runs/quickstart-data").class_names == ("a", "b", "c", "d")
