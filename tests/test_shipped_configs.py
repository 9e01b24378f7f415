"""The shipped configs, and dry runs."""

import json
import logging
import re

import jax
import pytest

from freqjax import engine
from freqjax.cli import main
from freqjax.config import read_config, shipped_configs
from freqjax.config.reading import with_choices
from freqjax.config.tasks import without_data
from freqjax.runs import dry_run, prepare_task
from freqjax.tasks.base import Stream
from tests import coco, folders, pairs

PAPERS = [name for name, path in shipped_configs().items() if path.parent.name == "paper"]
# Between them these have every backbone, neck and head but FCN's.
DISTINCT = (
    *("freqfusion_segnext_t_ade20k", "freqfusion_upernet_r50_ade20k", "semantic"),
    *("instance", "dct_mask_x101_coco", "freqfusion_mask_rcnn_r50_coco", "anc_dinov2_pf_pascal"),
)
REDUCED = {
    "semantic": (
        folders,
        {
            "data.num_classes": 0,
            "augment.crop_size": "32,32",
            "augment.base_size": "()",
            "model.head_features": 32,
        },
    ),
    "instance": (
        coco,
        {"data.num_classes": 0}
        | {k: v for k, v in coco.TINY.items() if not k.startswith(("model.backbone", "optimizer"))},
    ),
    "correspondence": (pairs, {"augment.size": "112,112"}),
}


def lower(config, platform, devices):
    task, mesh = (
        without_data(config),
        engine.abstract_mesh(devices, config.train.fsdp),
    )
    with jax.default_matmul_precision("default"), jax.numpy_rank_promotion("raise"):
        costs, traced = dry_run.trace_step(config, task, mesh, platform)
        return costs, traced.lower(lowering_platforms=(platform,)).as_text()


def shallow(name):
    """One block to a stage, which traces in a fraction of the time."""
    is_staged = not read_config(name).model.backbone.get("name", "").startswith("dinov2")
    return {"model.backbone.blocks": "1,1,1,1"} if is_staged else {}


@pytest.mark.parametrize("name", [*DISTINCT, "fcn_plus_r50_voc"])
def test_each_kind_lowers_for_tpus_in_bfloat16_without_rank_promotion(name, request):
    if "upernet" in name:
        request.getfixturevalue("slow")
    platform, devices = "tpu", 64
    config = read_config(name, {"model.dtype": "bfloat16"} | shallow(name))
    config = with_choices(config, platform, devices)
    config.train.scale = max(devices / config.train.batch_size, 1)
    text = lower(config, platform, devices)[1]
    assert f"num_partitions = {devices}" in text
    convolutions = re.findall(r"stablehlo\.convolution.*", text)
    assert convolutions
    assert all(line.count("xbf16>") == 3 for line in convolutions)


@pytest.mark.parametrize("name", shipped_configs())
def test_each_builds_and_the_papers_need_no_assumption(name, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("freqjax"), "propagate", True)
    config = read_config(name)
    with caplog.at_level(logging.INFO, "freqjax"):
        assert without_data(config).blank_example()
    assert name not in PAPERS or "assumed" not in caplog.text


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("name", PAPERS)
def test_each_paper_config_passes_the_dry_run(name, capsys):
    assert main(["train", f"--config={name}", "--dry_run", "--devices=8"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"(?s)8 x tpu in bfloat16.*Parameters: \d.*FLOPs.*State bytes", output)


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("name", PAPERS)
def test_each_paper_config_takes_a_step_at_reduced_size(name, tmp_path):
    config = read_config(name)
    helper, keys = REDUCED[config.task]
    data = {"path": helper.write_folder(tmp_path / "data"), "train_split": "train", "val_split": ""}
    keys = keys | shallow(name) | {f"data.{key}": value for key, value in data.items()}
    keys |= {"model.backbone.weights": "", "train.steps": 1, "train.batch_size": 4}
    if config.model.backbone.get("name", "resnet") == "resnet":
        keys["model.backbone.width"] = 8
    if config.task == "instance" and config.model.mask.head == "grid":
        for unread in ("hidden_features", "size", "num_coefficients"):
            del keys[f"model.mask.{unread}"]
    flags = [f"--config.{key}={value}" for key, value in keys.items()]
    assert main(["train", f"--config={name}", f"--workdir={tmp_path / 'run'}", *flags]) == 0
    record = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[0])
    assert record["gradient_norm"] > 0


def test_a_key_that_the_backbone_lacks_is_refused():
    config = read_config("freqfusion_segnext_t_ade20k", {"model.backbone.grc_stages": "4"})
    with pytest.raises(ValueError, match=r"mscan_t has no model\.backbone\.grc_stages"):
        without_data(config)
    with pytest.raises(ValueError, match=r"augment\.size must be a multiple of 16"):
        without_data(read_config("anc_r101_pf_pascal", {"augment.size": "252,252"}))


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
    batch = next(prepare_task(config).batches(Stream(), 1, 0))
    blank = without_data(config).blank_example()
    assert {k: (x.shape, x.dtype) for k, x in blank.items()} == {
        k: (x.shape[1:], x.dtype) for k, x in batch.items()
    }
