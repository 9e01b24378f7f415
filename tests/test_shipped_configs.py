import re

import jax
import pytest

from freqjax import engine
from freqjax.config import read_config, shipped_configs
from freqjax.engine.optimizer import make_optimizer
from freqjax.engine.step import Trainer
from freqjax.tasks import TASKS
from tests import coco, folders, pairs

WRITERS = {
    "semantic": folders.write_folder,
    "instance": coco.write_folder,
    "correspondence": pairs.write_folder,
}


def step_and_shapes(config):
    task, mesh = TASKS[config.task].for_training(config), engine.make_mesh()
    plan = engine.Plan.of(config, mesh)
    trainer = Trainer(task, make_optimizer(config.optimizer, plan, task.role), mesh, seed=0)
    batch = next(task.batches(plan.batch_size, 0))
    return trainer.step, (trainer.shapes, batch, 0)


@pytest.mark.parametrize("name", list(shipped_configs()))
def test_each_lowers_for_accelerators_in_bfloat16(name, tmp_path):
    config = read_config(name, {"model.dtype": "bfloat16", "train.batch_size": "4"})
    config.data.path = str(WRITERS[config.task](tmp_path))
    if config.task == "semantic":
        config.data.ignore_label = 255
    step, arguments = step_and_shapes(config)
    with jax.default_matmul_precision("default"):
        exported = jax.export.export(step, platforms=["tpu", "cuda"])(*arguments)
    convolutions = re.findall(r"stablehlo\.convolution.*", exported.mlir_module())
    assert convolutions
    assert all(line.count("xbf16>") == 3 for line in convolutions)


def test_the_sharded_quickstart_step_gathers_nothing():
    step, arguments = step_and_shapes(read_config("quickstart", {"loss.dice": "1"}))
    text = step.lower(*arguments).compile().as_text()
    assert "all-reduce" in text
    assert "all-gather" not in text
