"""The compiled step, and the commands from a folder to scores."""

import json
import re

import jax
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import freqjax
from freqjax import engine
from freqjax.cli import main
from freqjax.config import read_config
from freqjax.config.tasks import without_data
from freqjax.data.instance.masks import decode_rle
from freqjax.engine.mesh import batch_sharding
from freqjax.runs import prepare_task
from freqjax.tasks.base import Stream
from tests import coco
from tests.checks import assert_close
from tests.launch import OPTIMISED, Process


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return coco.write_folder(tmp_path_factory.mktemp("coco"))


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    options = coco.TINY | {"data.path": data, "augment.crop_size": "64,64", "train.steps": 150}
    options |= {
        "model.backbone.name": "resnet",
        "model.backbone.weights": "",
        "model.backbone.frozen_stages": -1,
        "model.backbone.frozen_norm": False,
    }
    options |= {
        "optimizer.learning_rate": 0.005,
        "optimizer.warmup_steps": 10,
        "optimizer.backbone_multiplier": 1,
        "loss.dct": 0.03,
    }
    options |= {"eval.short_side": 64}
    del options["model.mask.hidden_features"]
    flags = [f"--config.{key}={value}" for key, value in options.items()]
    command = ["train", "--config=instance", f"--workdir={workdir}", *flags]
    Process(command, workdir.with_suffix(".log"), 1, dict(OPTIMISED)).finish()
    return workdir


def test_eval_load_and_validation_agree(data, trained, capsys):
    assert main(["eval", f"--workdir={trained}", f"--picture={trained / 'p.png'}"]) == 0
    assert "green" in capsys.readouterr().out
    assert Image.open(trained / "p.png").width > 600
    scores = json.loads((trained / "scores.json").read_text())
    assert (scores["num_examples"], scores["overflowing_images"]) == (3, 0)
    assert min(scores["mask_ap"], scores["box_ap"]) > 0.5
    validation = json.loads((trained / "metrics.jsonl").read_text().splitlines()[-1])
    assert scores["mask_ap"] == pytest.approx(validation["val/mask_ap"])

    truth = COCO(data / "annotations/instances_val2017.json")
    results = truth.loadRes(str(trained / "scores_results.json")).imgToAnns[2**33]
    predict = freqjax.load(trained)
    found = predict(np.asarray(Image.open(data / "val2017/1.png")))
    assert [predict.category_ids[n] for n in found.classes] == [
        entry["category_id"] for entry in results
    ]
    np.testing.assert_array_equal(
        found.masks, [decode_rle(entry["segmentation"]) for entry in results]
    )


def test_a_large_image_gives_the_same_objects_whatever_its_batch_mates(data, trained):
    predict, image = freqjax.load(trained), Image.open(data / "val2017/0.png")
    alone = predict(np.asarray(image))
    large, again = predict([np.asarray(image.resize((3840, 3200))), np.asarray(image)])
    assert (again.rles, again.scores.tolist()) == (alone.rles, alone.scores.tolist())
    best = np.abs(large.boxes / 40 - alone.boxes[0]).sum(axis=1).argmin()
    assert (large.mask(best)[20::40, 20::40] != alone.mask(0)).mean() < 0.02


@pytest.mark.usefixtures("slow")
def test_a_low_detection_cap_is_reported(trained, tmp_path, capsys):
    flags = [f"--output={tmp_path / 'one.json'}", "--config.eval.max_detections=1"]
    assert main(["eval", f"--workdir={trained}", *flags]) == 0
    assert "images have over 1 detections" in capsys.readouterr().out
    scores = json.loads((tmp_path / "one.json").read_text())
    assert scores["overflowing_images"] >= 2
    assert scores["mask_ap"] > 0


@pytest.mark.parametrize(("head", "fusion"), [("grid", "nearest"), ("dct", "freqfusion")])
def test_the_sharded_pass_gathers_nothing_and_survives_a_batch_without_objects(
    data, head, fusion, request
):
    if fusion == "freqfusion":
        request.getfixturevalue("slow")
    options = {
        "model.mask.head": head,
        "model.fusion": fusion,
        "model.freqfusion.compressed_channels": 8,
    }
    task = prepare_task(coco.tiny_config({"data.path": data} | options))
    key, batch = jax.random.key(0), next(task.batches(Stream(), 4, 0))
    variables = jax.tree.map_with_path(
        lambda path, x: (
            np.random.default_rng(0).normal("var" in str(path[-1]), 0.05, x.shape).astype(x.dtype)
        ),
        jax.eval_shape(task.init, key),
    )

    def objective(params, batch):
        terms, _ = task.loss(variables | {"params": params}, batch, key)
        return sum(terms.values()), terms

    gradient = jax.jit(
        jax.grad(objective, has_aux=True), in_shardings=(None, batch_sharding(engine.make_mesh()))
    )
    compiled = gradient.lower(variables["params"], batch).compile()
    assert not re.search("all-gather|all-to-all|callback", compiled.as_text())
    gradients, terms = compiled(variables["params"], batch)
    assert all(
        np.any(x) for x in jax.tree.leaves([terms, gradients["mask_head"], gradients["rpn"]])
    )
    if fusion == "nearest":
        assert_close(terms, jax.jit(objective)(variables["params"], batch)[1], 1e-4)
    empty = {
        name: x if name in ("image", "extent") else np.zeros_like(x) for name, x in batch.items()
    }
    gradients, terms = compiled(variables["params"], empty)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves([terms, gradients]))
    assert terms["mask"] == terms["box"] == terms["rpn_box"] == 0 < terms["class"]


def test_the_papers_model_has_its_published_size():
    task = without_data(read_config("dct_mask_r50_coco"))
    shapes = jax.eval_shape(task.init, jax.random.key(0))
    sizes = {name: sum(x.size for x in jax.tree.leaves(tree)) for name, tree in shapes.items()}
    # The authors do not count frozen scales and biases, which are as many as the statistics.
    assert round((sizes["params"] - sizes["batch_stats"]) / 1e6, 1) == 96.8
