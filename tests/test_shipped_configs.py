"""Dry runs."""

import re

import jax
import pytest

from freqjax import engine
from freqjax.cli import main
from freqjax.config import read_config, shipped_configs
from freqjax.tasks import TASKS
from tests import coco, folders, pairs

PAPERS = [name for name, path in shipped_configs().items() if path.parent.name == "paper"]


def lower(config, platform, devices):
    task, mesh = (
        TASKS[config.task].without_data(config),
        engine.abstract_mesh(devices, config.train.fsdp),
    )
    with jax.default_matmul_precision("default"):
        return engine.lower_step(
            task, config, engine.Plan.of(config, mesh), mesh, task.blank_example(), platform
        )


@pytest.mark.parametrize(
    ("name", "platform", "devices"),
    [(name, "tpu", 64) for name in shipped_configs()]
    + [(name, "cuda", 8) for name in (*PAPERS, "quickstart")],
)
def test_each_lowers_for_accelerators_in_bfloat16(name, platform, devices):
    config = read_config(name, {"model.dtype": "bfloat16"})
    config.train.scale = max(devices / config.train.batch_size, 1)
    text = lower(config, platform, devices)[1]
    assert f"num_partitions = {devices}" in text
    convolutions = re.findall(r"stablehlo\.convolution.*", text)
    assert convolutions
    assert all(line.count("xbf16>") == 3 for line in convolutions)


@pytest.mark.parametrize("name", PAPERS)
def test_paper_configs_need_no_assumption(name, capsys):
    assert main(["train", f"--config={name}", "--dry_run", "--devices=8", "--platform=cuda"]) == 0
    output = capsys.readouterr().out
    assert "assumed" not in output
    assert re.search(r"(?s)8 x cuda in bfloat16.*Parameters: \d.*FLOPs.*State bytes", output)


def test_a_batch_that_does_not_divide_is_refused_with_the_scale_that_does(capsys):
    assert main(["train", "--config=dct_mask_r50_coco", "--dry_run", "--devices=64"]) == 1
    assert "--config.train.scale=4" in capsys.readouterr().err


def test_costs_follow_the_mesh_and_rematerialisation():
    def costs(devices, **options):
        overrides = {
            "model.head": "fcn",
            "model.backbone.width": "128",
            "model.backbone.blocks": "1,1,1,1",
        }
        return lower(read_config("quickstart", overrides | options), "tpu", devices)[0]

    plain, sharded, remat = (
        costs(1),
        costs(4, **{"train.fsdp": "4"}),
        costs(1, **{"model.backbone.remat": "True"}),
    )
    assert plain.optimizer_bytes == pytest.approx(8 * plain.parameters, rel=1e-4)
    assert sharded.variable_bytes == pytest.approx(plain.variable_bytes / 4, rel=0.02)
    assert sharded.flops == pytest.approx(plain.flops / 4)
    assert 1.2 < remat.flops / plain.flops < 4 / 3


@pytest.mark.parametrize("helper", [folders, coco, pairs])
def test_the_blank_example_has_the_shapes_of_real_ones(helper, tmp_path):
    caps = {coco: {"data.max_instances": 3}, pairs: {"data.max_keypoints": 5}}.get(helper, {})
    config = helper.tiny_config({"data.path": helper.write_folder(tmp_path)} | caps)
    batch = next(TASKS[config.task].for_training(config).batches(1, 0))
    blank = TASKS[config.task].without_data(config).blank_example()
    assert {k: (x.shape, x.dtype) for k, x in blank.items()} == {
        k: (x.shape[1:], x.dtype) for k, x in batch.items()
    }
