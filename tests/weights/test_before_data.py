"""A new run reads its weights before its data and only once. A resumed run does not read them."""

import shutil

import chex
import jax
import pytest

from freqjax import engine, runs, weights
from freqjax.config import make_config
from freqjax.config.tasks import TASKS, without_data
from freqjax.tasks import Task
from tests import folders
from tests.checks import VECTORS
from tests.narrow import WHOLE

EXPORT = VECTORS.parent / "checkpoints/format_1/export"
MSRA = {
    "model.backbone.weights": WHOLE / "msra.pkl",
    "model.backbone.width": 4,
    "model.backbone.stride_in_1x1": True,
}


class PreparingError(Exception):
    pass


def config_of(task, options):
    return make_config({"task": task}, {key: str(value) for key, value in options.items()})


@pytest.fixture
def _no_data(monkeypatch):
    def prepare(*_):
        raise PreparingError

    monkeypatch.setattr(Task, "prepare", prepare)


@pytest.mark.usefixtures("_no_data")
@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("semantic", {"model.backbone.weights": "a.pth"}, r"backbone\.weights.*a\.pth does not"),
        ("instance", MSRA | {"model.backbone.width": 8}, r"(?s)msra\.pkl.*wrong shape"),
        ("semantic", {"train.init_from": "absent"}, r"init_from.*absent holds no checkpoint"),
        ("semantic", {"train.init_from": EXPORT}, "does not fit at backbone/"),
    ],
)
def test_wrong_weights_are_refused_before_the_data_is_prepared(tmp_path, task, options, message):
    with pytest.raises(ValueError, match=message):
        runs.train(config_of(task, options | {"data.path": tmp_path}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_wrong_data_path_is_reported_without_reading_the_weights(tmp_path):
    options = {"model.backbone.weights": "a.pth", "data.path": tmp_path / "nowhere"}
    with pytest.raises(ValueError, match="nowhere does not exist"):
        runs.train(config_of("semantic", options), tmp_path / "run")


def test_the_weights_are_checked_against_the_tasks_own_backbone():
    stages = {name: without_data(config_of(name, {})).model.backbone.num_stages for name in TASKS}
    assert stages == {"semantic": 4, "instance": 4, "correspondence": 3}


def test_weights_are_read_once_and_not_for_resuming(tmp_path, monkeypatch):
    file, tasks = shutil.copy(WHOLE / "msra.pkl", tmp_path), []
    options = {"model.backbone.weights": file, "data.path": folders.write_folder(tmp_path / "data")}
    config, prepare = config_of("semantic", MSRA | options), Task.prepare

    def remove_and_prepare(*arguments):
        (tmp_path / "msra.pkl").unlink(missing_ok=True)
        return prepare(*arguments)

    def save_at_once(task, plan, optimizer, mesh, checkpoints, *, record, **_):
        tasks.append(task)
        with checkpoints.writing():
            info = engine.Info(len(tasks), record, task.class_names, facts=task.facts)
            checkpoints.save("latest", info)

    monkeypatch.setattr(Task, "prepare", remove_and_prepare)
    monkeypatch.setattr(engine, "train", save_at_once)
    runs.train(config, tmp_path / "run")
    loaded = tasks[0].load_pretrained(jax.eval_shape(tasks[0].init, jax.random.key(0)))
    expected = jax.device_get(
        weights.pretrained_backbone(without_data(config).model.backbone, WHOLE / "msra.pkl")
    )
    chex.assert_trees_all_equal({name: x["backbone"] for name, x in loaded.items()}, expected)
    runs.train(config, tmp_path / "run")
    assert engine.Checkpoints(tmp_path / "run").steps() == [1, 2]
