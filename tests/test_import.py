"""Narrow copies of the authors' whole models, saved by their code, through `freqjax import`."""

import functools
import json

import jax
import numpy as np
import pytest
import safetensors.numpy

import freqjax
from freqjax import weights
from freqjax.cli import main
from freqjax.config import make_config, read_config
from freqjax.config.tasks import without_data
from freqjax.data.colour import normalise
from freqjax.models import DINOv2, ResNet
from freqjax.runs import imports
from tests import folders
from tests.checks import assert_close
from tests.narrow import NARROW, WHOLE, overrides


def imported(file, **others):
    """The model, its variables and the authors' results. The parameter counts must be equal."""
    found = imports.read(read_config(NARROW[file][0], overrides(file) | others), WHOLE / file)
    expected = np.load(WHOLE / f"{file.partition('.')[0]}.npz")
    assert sum(x.size for x in jax.tree.leaves(found.variables["params"])) == expected["parameters"]
    return found, expected


@pytest.mark.parametrize("file", ["fcn_plus.pth", "segnext.pth"])
def test_segmenters_match_the_authors(file):
    found, expected = imported(file)
    apply = jax.jit(functools.partial(found.task.model.apply, train=False))
    logits = apply(found.variables, normalise(expected["image"][None]))["logits"]
    assert_close(logits[0], expected["logits"], 1e-4)
    assert found.task.class_names == tuple(f"class {n}" for n in range(5))


def test_dct_mask_matches_the_authors_from_rgb():
    found, expected = imported("dct_mask.pkl", **{"eval.max_detections": "20"})
    image = expected["image"][None]
    detections, vectors = jax.jit(found.task.model.apply)(
        found.variables, normalise(image), np.array([image.shape[1:3]])
    )
    np.testing.assert_array_equal(detections.classes[0], expected["classes"])
    ours = {"boxes": detections.boxes[0], "scores": detections.scores[0], "vectors": vectors[0]}
    assert_close(ours, {name: expected[name] for name in ours}, 1e-4)
    assert (found.task.class_names[-1], found.task.record.category_ids[-1]) == (
        "toothbrush",
        90,
    )
    assert found.skipped["pixel_std"] == "folded into the first convolution"


def test_anc_net_matches_the_authors_and_takes_its_settings_from_the_file():
    found, expected = imported("anc_net.pth.tar")
    images = (normalise(expected[name][None]) for name in ("source", "target"))
    volume = jax.jit(functools.partial(found.task.model.apply, train=False))(
        found.variables, *images
    )
    assert_close(volume[0, ..., 0], expected["volume"], 1e-4)
    config = found.config
    assert (config.augment.size, config.eval.convention) == ((80, 80), "authors")
    assert any(key.startswith("SS.conv2") for key in found.skipped)


@pytest.mark.parametrize(
    ("name", "options"),
    [("msra", {"stride_in_1x1": True}), ("resnext", {"groups": 2, "group_width": 2})],
)
def test_caffe2_backbones_match_detectron2(name, options):
    model, expected = ResNet(50, width=4, **options), np.load(WHOLE / f"{name}.npz")
    variables = weights.pretrained_backbone(model, WHOLE / f"{name}.pkl")
    apply = jax.jit(functools.partial(model.apply, train=False))
    assert_close(
        apply(variables, normalise(expected["image"][None]))[-1][0], expected["features"], 1e-4
    )


def test_the_first_detectrons_copy_of_msras_weights_loads_too(tmp_path):
    """Its statistics are folded into `_s` and `_b`, and every convolution has an unused bias."""
    state, folded = weights.read_state_dict(WHOLE / "msra.pkl"), {}
    for key, array in state.items():
        if key.endswith("_w"):
            folded |= {key: array, f"{key[:-1]}b": np.zeros(len(array))}
        elif key.endswith("_gamma"):
            norm = key.removesuffix("gamma")
            scale = array / np.sqrt(state[f"{norm}running_var"] + 1e-5)
            folded[f"{norm}s"] = scale * np.sqrt(1 + 1e-5)  # The variance is then taken to be 1.
            folded[f"{norm}b"] = state[f"{norm}beta"] - state[f"{norm}running_mean"] * scale
    np.savez(tmp_path / "a.npz", **folded)
    model, expected = ResNet(50, width=4, stride_in_1x1=True), np.load(WHOLE / "msra.npz")
    variables = weights.pretrained_backbone(model, tmp_path / "a.npz")
    apply = jax.jit(functools.partial(model.apply, train=False))
    assert_close(
        apply(variables, normalise(expected["image"][None]))[-1][0], expected["features"], 1e-4
    )


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("msra.pkl", {}, r"msra\.pkl.*stride_in_1x1=True"),
        ("resnext.pkl", {"groups": 2, "group_width": 2, "stride_in_1x1": True}, "1x1=False"),
        ("resnext.pkl", {}, r"(?s)check its options.*wrong shape: layer1\.0\.conv2"),
        ("segnext.pth", {"stride_in_1x1": True}, "No name in the weights matches this ResNet"),
    ],
)
def test_strides_are_blamed_only_if_all_else_fits(file, options, message):
    with pytest.raises(ValueError, match=message):
        weights.pretrained_backbone(ResNet(50, width=4, num_stages=1, **options), WHOLE / file)


def test_a_whole_model_that_strides_elsewhere_is_refused():
    with pytest.raises(ValueError, match=r"fcn_plus\.pth.*stride_in_1x1=False"):
        imported("fcn_plus.pth", **{"model.backbone.stride_in_1x1": "True"})


@pytest.mark.usefixtures("hub")
def test_dinov2_matches_transformers():
    model, expected = DINOv2(), np.load(WHOLE / "dinov2.npz")
    variables = weights.pretrained_backbone(model, "facebook/dinov2-small")
    apply = jax.jit(functools.partial(model.apply, train=False))
    assert_close(
        apply(variables, normalise(expected["image"][None]))[0][0], expected["features"], 1e-4
    )


def test_mscan_loads_as_a_backbone_alone(tmp_path):
    found, _ = imported("segnext.pth")
    state = weights.read_state_dict(WHOLE / "segnext.pth")
    alone = {k.removeprefix("backbone."): x for k, x in state.items() if k.startswith("backbone.")}
    np.savez(tmp_path / "mscan.npz", **alone, **{"head.weight": np.zeros((3, 16))})
    loaded = weights.pretrained_backbone(found.task.model.backbone, tmp_path / "mscan.npz")
    assert_close(loaded, {name: tree["backbone"] for name, tree in found.variables.items()}, 0)


def test_mmdetections_names_fill_a_mask_rcnn(tmp_path):
    """The neck's and the backbone's are ours already. Each array holds its own number."""
    config = make_config(read_config("freqfusion_mask_rcnn_r50_coco"), overrides("dct_mask.pkl"))
    shapes = jax.eval_shape(without_data(config).init, jax.random.key(0))
    theirs = {
        "rpn.conv": "rpn_head.rpn_conv",
        "rpn.objectness_logits": "rpn_head.rpn_cls",
        "rpn.anchor_deltas": "rpn_head.rpn_reg",
        "box_head.fc1": "roi_head.bbox_head.shared_fcs.0",
        "box_head.fc2": "roi_head.bbox_head.shared_fcs.1",
        "box_head.cls_score": "roi_head.bbox_head.fc_cls",
        "box_head.bbox_pred": "roi_head.bbox_head.fc_reg",
        "mask_head.deconv": "roi_head.mask_head.upsample",
        "mask_head.predictor": "roi_head.mask_head.conv_logits",
    } | {f"mask_head.mask_fcn{n + 1}": f"roi_head.mask_head.convs.{n}.conv" for n in range(4)}
    leaves = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    state = {}
    for number, (path, x) in enumerate(jax.tree.leaves_with_path(shapes)):
        layer, leaf = ".".join(part.key for part in path[1:-1]), path[-1].key
        shape = (*x.shape[:-3:-1], *x.shape[:-2])
        state[f"{theirs.get(layer, layer)}.{leaves.get(leaf, leaf)}"] = np.full(shape, number, "f")
    safetensors.numpy.save_file(state, tmp_path / "a.safetensors")
    variables = imports.read(config, tmp_path / "a.safetensors").variables
    assert [np.asarray(x).max() for x in jax.tree.leaves(variables)] == list(range(len(state)))


def test_an_import_is_evaluated_predicted_and_fine_tuned(tmp_path, capsys):
    data, model = folders.write_folder(tmp_path / "data"), tmp_path / "model"
    small = overrides("fcn_plus.pth") | {"augment.crop_size": "32,32", "eval.base_size": "64,32"}
    config = ["--config=fcn_plus_r101_ade20k", *(f"--config.{k}={v}" for k, v in small.items())]
    command = ["import", *config, f"--output={model}", str(WHOLE / "fcn_plus.pth")]
    assert main(command) == 0
    assert "Skipped 29 as a constant" in capsys.readouterr().out
    assert len((model / "skipped.tsv").read_text().splitlines()) == 29
    assert main(command) == 1
    assert main(["eval", f"--workdir={model}", f"--data={data}"]) == 0
    assert json.loads((model / "scores.json").read_text())["num_examples"] == 3
    assert freqjax.load(model)(data / "images/val/val0.png").shape == (24, 32)
    tuning = {"data.path": data, "data.num_classes": 0, "train.init_from": model, "train.steps": 1}
    flags = [f"--config.{key}={value}" for key, value in (tuning | {"train.batch_size": 4}).items()]
    train = ["train", *config, *flags, f"--workdir={tmp_path / 'run'}"]
    assert main([*train, "--config.model.backbone.stride_in_1x1"]) == 1
    assert "stride_in_1x1=False" in capsys.readouterr().err
    assert main(train) == 0
    assert "start afresh: auxiliary_head/conv_seg, decode_head/conv_seg" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("config", "file", "message"),
    [
        ("fcn_plus_r50_ade20k", "fcn_plus.pth", "wrong shape"),
        ("fcn_plus_r50_ade20k", "segnext.pth", "unused: backbone."),
        ("dct_mask_r50_coco", "msra.pkl", "A backbone alone"),
        ("dct_mask_r50_coco", "absent.pth", "does not exist"),
    ],
)
def test_a_file_that_does_not_fit_is_named(config, file, message, tmp_path, capsys):
    assert (
        main(["import", f"--config={config}", f"--output={tmp_path / 'a'}", str(WHOLE / file)]) == 1
    )
    error = capsys.readouterr().err
    assert message in error
    assert file in error
    assert not (tmp_path / "a").exists()
