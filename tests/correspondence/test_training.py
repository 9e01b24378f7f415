"""The compiled step, and the commands from a folder to scores."""

import json
import re

import jax
import numpy as np
import pytest
from PIL import Image

import freqjax
from freqjax import engine
from freqjax.cli import main
from freqjax.config.tasks import without_data
from freqjax.engine.mesh import batch_sharding
from freqjax.models import Adapter
from freqjax.runs import prepare_task
from freqjax.tasks.base import Stream
from tests import pairs
from tests.checks import normal
from tests.launch import OPTIMISED, Process


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return pairs.write_folder(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    """The backbone learns too."""
    workdir = tmp_path_factory.mktemp("run")
    options = pairs.TINY | {
        "data.path": data,
        "train.steps": 150,
        "train.log_every": 20,
        "augment.flip": False,
    }
    options |= {
        "augment.crop": 0,
        "model.adapter_features": 0,
        "model.backbone.name": "resnet",
        "model.backbone.weights": "",
        "model.backbone.frozen_stages": -1,
        "model.backbone.frozen_norm": False,
        "optimizer.backbone_multiplier": 1,
        "optimizer.warmup_steps": 5,
    }
    options |= {"optimizer.learning_rate": 2e-4, "loss.smoothing_milestones": "0.05,0.1"}
    flags = [f"--config.{key}={value}" for key, value in options.items()]
    command = ["train", "--config=correspondence", f"--workdir={workdir}", *flags]
    Process(command, workdir.with_suffix(".log"), 1, dict(OPTIMISED)).finish()
    return workdir


def test_eval_load_and_validation_agree(data, trained, capsys):
    assert main(["eval", f"--workdir={trained}", f"--picture={trained / 'p.png'}"]) == 0
    assert "stretched to a square" in capsys.readouterr().out
    assert Image.open(trained / "p.png").width > 1000
    scores = json.loads((trained / "scores.json").read_text())
    assert (scores["num_examples"], scores["num_unseen"], scores["protocol"]["name"]) == (
        5,
        4,
        "image",
    )
    assert min(scores["pck"], scores["pck_unseen"]) > 0.8
    assert [row["name"] for row in scores["classes"]] == ["cat", "dog"]
    validation = json.loads((trained / "metrics.jsonl").read_text().splitlines()[-1])
    assert scores["pck"] == pytest.approx(validation["val/pck"])

    predict = freqjax.load(trained)
    images = [np.asarray(Image.open(data / f"images/1-0{side}.png")) for side in "ab"]
    matches, points = predict(*images), np.tile([[36.5, 12.5], [12.5, 20.5]], (50, 1))
    moved, confidence = matches.transfer(points)
    np.testing.assert_allclose(moved, points / (1.5, 0.5) + (16, 0), atol=6.4)
    assert ((confidence > 0) & (confidence <= 1 + 1e-6)).all()
    flow, confidence = matches.flow()
    assert (flow.shape, confidence.shape) == ((32, 96, 2), (32, 96))
    np.testing.assert_allclose(points[0] + flow[12, 36], moved[0], atol=1)
    np.testing.assert_array_equal(predict(images[::-1], images)[1].volume, matches.volume)
    assert matches.transfer(np.zeros((0, 2)))[0].shape == (0, 2)


def test_the_protocol_can_change_and_is_recorded(trained, tmp_path):
    flags = [
        "--config.eval.convention=authors",
        "--config.eval.alphas=0.3",
        "--config.eval.size=64,80",
    ]
    assert main(["eval", f"--workdir={trained}", f"--output={tmp_path / 's.json'}", *flags]) == 0
    scores = json.loads((tmp_path / "s.json").read_text())
    assert (scores["protocol"]["convention"], scores["protocol"]["size"]) == ("authors", [64, 80])
    assert {row["alpha"] for row in scores["by_protocol"]} == {0.1, 0.3}


def test_the_sharded_pass_gathers_nothing_and_leaves_a_frozen_backbone_alone(data):
    options = {"model.backbone.frozen_stages": 3, "model.adapter_features": 4}
    task = prepare_task(pairs.tiny_config({"data.path": data, **options}))
    key, batch = jax.random.key(0), next(task.batches(Stream(), 4, 0))
    variables = jax.tree.map(
        lambda x: np.full(x.shape, 0.01, x.dtype), jax.eval_shape(task.init, key)
    )
    gradient = jax.grad(
        lambda params, batch: sum(task.loss(variables | {"params": params}, batch, key)[0].values())
    )
    compiled = (
        jax.jit(gradient, in_shardings=(None, batch_sharding(engine.make_mesh())))
        .lower(variables["params"], batch)
        .compile()
    )
    assert not re.search("all-gather|all-to-all", compiled.as_text())
    gradients = compiled(variables["params"], batch)
    assert "layer4_0" not in gradients["backbone"]
    assert not any(map(np.any, jax.tree.leaves(gradients["backbone"])))
    assert all(map(np.any, jax.tree.leaves([gradients["head"], gradients["adapter"]])))


def test_an_adapter_starts_as_the_identity_and_drops_inputs_only_in_training():
    adapter, x, key = Adapter(8), normal(0, 2, 3, 4, 16), jax.random.key(0)
    y, variables = jax.jit(lambda: adapter.init_with_output(key, x, train=False))()
    np.testing.assert_array_equal(y, x)
    variables["params"]["expand"]["kernel"] = normal(1, 8, 16)
    apply = jax.jit(adapter.apply, static_argnames="train")
    kept, dropped = (apply(variables, x, train=t, rngs={"dropout": key}) for t in (False, True))
    np.testing.assert_array_equal(kept, apply(variables, x, train=False))
    assert not np.allclose(kept, x)
    assert not np.allclose(kept, dropped)


def test_plain_matching_leaves_the_head_and_the_adapter_out(data):
    options = {"eval.matching": "plain", "model.adapter_features": 4, "data.path": data}
    task = without_data(pairs.tiny_config(options))
    variables, mesh = jax.jit(task.init)(jax.random.key(0)), engine.make_mesh()
    del variables["params"]["head"], variables["params"]["adapter"]
    image = data / "images/0-0a.png"
    cosines = task.predictor(variables, mesh)(image, image).volume.reshape(16, 16)
    np.testing.assert_allclose(cosines.diagonal(), 1, atol=1e-3)
    assert task.evaluate(variables, mesh, "val")["pck_unseen"] is None  # It knows no training data.
