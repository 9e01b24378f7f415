import re

import jax
import numpy as np
import pytest
from PIL import Image

from freqjax import engine
from freqjax.config import read_config, shipped_configs
from freqjax.engine.optimizer import make_optimizer
from freqjax.engine.step import Trainer
from freqjax.metrics import Confusion
from freqjax.tasks.semantic import SemanticTask, report
from tests.folders import tiny_config, write_folder


def step_and_shapes(task):
    config, mesh = task.config, engine.make_mesh()
    plan = engine.Plan.of(config, mesh)
    trainer = Trainer(task, make_optimizer(config.optimizer, plan, task.role), mesh, seed=0)
    batch = next(task.batches(plan.batch_size, 0))
    return trainer.step, (trainer.shapes, batch, 0)


@pytest.mark.parametrize("name", list(shipped_configs()))
def test_each_shipped_config_lowers_for_accelerators_in_bfloat16(name, tmp_path):
    overrides = {"data.path": str(write_folder(tmp_path)), "data.ignore_label": "255"}
    config = read_config(name, overrides | {"model.dtype": "bfloat16"})
    step, arguments = step_and_shapes(SemanticTask.for_training(config))
    with jax.default_matmul_precision("default"):
        exported = jax.export.export(step, platforms=["tpu", "cuda"])(*arguments)
    convolutions = re.findall(r"stablehlo\.convolution.*", exported.mlir_module())
    assert convolutions
    assert all(line.count("xbf16>") == 3 for line in convolutions)


def test_the_sharded_step_gathers_nothing():
    config = read_config("quickstart", {"loss.dice": "1"})
    step, arguments = step_and_shapes(SemanticTask.for_training(config))
    text = step.lower(*arguments).compile().as_text()
    assert "all-reduce" in text
    assert "all-gather" not in text


def test_classes_come_from_the_masks_when_nothing_names_them(tmp_path):
    (write_folder(tmp_path) / "classes.txt").unlink()
    task = SemanticTask.for_training(tiny_config({"data.path": tmp_path}))
    assert task.class_names == ("0", "1", "2")
    Image.new("L", (32, 24), 128).save(tmp_path / "masks/train/train0.png")
    with pytest.raises(ValueError, match=r"128 in 1 masks.*train0\.png"):
        SemanticTask.for_training(tiny_config({"data.path": tmp_path}))


def test_class_balance_keeps_the_mean_weight_of_a_pixel_at_one():
    task = SemanticTask.for_training(read_config("quickstart", {"loss.class_balance": "0.5"}))
    pixels = np.array(list(task.data("train").class_pixels().values()))
    assert np.average(task.class_weights, weights=pixels) == pytest.approx(1)
    assert np.ptp(task.class_weights * np.sqrt(pixels / pixels.sum())) < 1e-9


def test_the_mean_leaves_out_absent_classes_and_a_listed_void():
    counts = np.array([[0, 0, 0, 0], [2, 6, 0, 0], [0, 0, 4, 0], [0, 0, 0, 0]])
    scores = report.summarise(Confusion(counts), ("void", "a", "b", "absent"), void_class=0)
    assert [row["iou"] for row in scores["classes"]] == [None, 0.75, 1.0, None]
    assert scores["miou"] == 0.875
    assert "0.8750" in report.table(scores)
