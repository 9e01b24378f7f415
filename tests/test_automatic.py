"""The keys that a run chooses by its hardware and its data."""

import logging

import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freqjax.config import automatic, flatten, read_config
from freqjax.config.reading import with_choices
from freqjax.config.tasks import TASKS, without_data
from freqjax.runs import training
from freqjax.runs.opening import open_run
from tests import folders


def choose(task, *arguments, **keys):
    return automatic.choose(flatten(read_config(task, keys)), *arguments)


@pytest.mark.parametrize("task", TASKS)
def test_a_starter_leaves_every_choice_open_and_none_changes_a_weight(task):
    assert choose(task, "cpu").keys() == automatic.CHOICES[task].keys()
    shapes = []
    for platform in ("cpu", "tpu"):
        shallow = {"name": "resnet", "depth": "18", "blocks": "1,1,1,1"}
        config = read_config(task, {f"model.backbone.{key}": x for key, x in shallow.items()})
        if "fusion" in config.model:
            config.model.fusion = "bilinear"
        init = without_data(with_choices(config, platform, 1)).init
        shapes.append(jax.eval_shape(init, jax.random.key(0)))
    assert shapes[0] == shapes[1]


@given(st.sampled_from(list(TASKS)), st.integers(1, 512), st.integers(1, 10**6))
def test_the_batch_divides_among_the_devices_and_more_data_trains_longer(task, devices, count):
    chosen, more = (choose(task, "gpu", devices, n) for n in (count, 4 * count))
    assert chosen["train.batch_size"] % devices == 0
    assert 0 < chosen["train.steps"] <= more["train.steps"] <= 2 * chosen["train.steps"] + 1


def test_what_the_user_sets_is_not_chosen():
    assert "train.batch_size" not in choose("semantic", "cpu", **{"train.batch_size": "3"})


def test_a_detectors_sizes_follow_the_users_short_sides():
    chosen = choose("instance", "cpu", **{"augment.short_sides": "512,640,768"})
    sizes = ("eval.short_side", "augment.long_side", "augment.crop_size")
    assert [chosen[key] for key in sizes] == [640, 1120, (640, 800)]


def test_a_run_says_what_it_chose_and_resumes_with_that_elsewhere(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("freqjax"), "propagate", True)
    here = {"augment.crop_size": ((32, 32),) * 2, "train.steps": (4, 4), "train.batch_size": (4, 4)}
    monkeypatch.setitem(automatic.CHOICES, "semantic", here)
    keys = {"data.path": folders.write_folder(tmp_path / "data"), "data.val_split": ""}
    config = folders.tiny_config(keys | dict.fromkeys(here))
    with caplog.at_level(logging.INFO, "freqjax"):
        training.train(config, tmp_path / "run")
    assert "Chosen for 6 examples on 4 x cpu" in caplog.text
    assert "augment.crop_size=(32, 32)" in caplog.text

    elsewhere = {"augment.crop_size": ((64, 64),) * 2, "train.steps": (9, 9)}
    monkeypatch.setitem(automatic.CHOICES, "semantic", here | elsewhere)
    training.train(config, tmp_path / "run")
    run = open_run(tmp_path / "run")
    assert (run.step, run.config.augment.crop_size) == (1, (32, 32))
