"""What a validation compiles, and how a signal ends it."""

import collections
import signal

import jax
import numpy as np
import pytest

from freqjax import engine, hosts
from freqjax.config import read_config
from freqjax.config.tasks import without_data
from freqjax.data import pipeline
from freqjax.errors import Stopped
from freqjax.runs import prepare_task
from tests import coco, folders, pairs
from tests.reopen import job_of

FUSED = {"model.fusion": "freqfusion"}
OPTIONS = {
    "semantic": (folders, FUSED | {"model.head": "fpn"}),
    "instance": (coco, FUSED),
    "correspondence": (pairs, {"eval.matching": "plain"}),
}


@pytest.fixture(params=list(OPTIONS))
def config(request, tmp_path):
    helper, options = OPTIONS[request.param]
    return helper.tiny_config(options | {"data.path": helper.write_folder(tmp_path)})


def test_every_predictor_of_a_config_has_the_model_that_jit_has_seen(config):
    """The model is the static argument of each task's jitted `forward`."""
    first, second = (prepare_task(config) for _ in range(2))
    models = {task.predictor({}, engine.make_mesh()).model for task in (first, first, second)}
    assert len(models) == 1


def test_a_signal_ends_a_validation_before_its_next_batch(config, monkeypatch):
    task, told = prepare_task(config), []
    monkeypatch.setattr(hosts, "gather", lambda value: told.append(value) or [value])
    with hosts.stopping_on(lambda: signal.SIGTERM), pytest.raises(Stopped, match="SIGTERM"):
        job_of(task).validate({}, engine.make_mesh())
    assert told == [signal.SIGTERM]  # The other hosts are not left waiting for its scores.


@pytest.mark.parametrize("count", [1, 8, 64])
def test_hosts_divide_segnexts_shapes_between_them(monkeypatch, count):
    protocol = without_data(read_config("freqfusion_segnext_t_ade20k")).tiling
    ratios = np.exp(np.random.default_rng(0).laplace(0.2, 0.25, 2000))
    shapes = [protocol.tile_shapes((400, round(400 * ratio))) for ratio in ratios]
    assert len(set(shapes)) > 50
    monkeypatch.setattr(jax, "process_count", lambda: count)
    seen = collections.Counter()
    for host in range(count):
        monkeypatch.setattr(jax, "process_index", lambda host=host: host)
        own = [index for index, _ in pipeline.own_examples(shapes, shapes)]
        seen.update(own)
        assert len({shapes[index] for index in own}) <= 2 * len(set(shapes)) / count + 2
        assert len(own) <= 2 * len(shapes) / count + 1
    assert seen == collections.Counter(range(len(shapes)))
