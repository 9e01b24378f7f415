import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest

import freqjax
from freqjax import FreqFusion
from freqjax.config import default_config, flatten, make_config, read_config
from freqjax.config.tasks import TASKS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("train.steps", "80_000", 80000),
        ("optimizer.learning_rate", "6e-5", 6e-5),
        ("eval.flip", "true", True),
        ("eval.scales", "(0.5, 1)", (0.5, 1)),
        ("augment.crop_size", "64,96", (64, 96)),
        ("model.backbone.grc_stages", "[]", ()),
        ("data.class_names", "0, road side,'car'", ("0", "road side", "car")),
        ("data.path", "2024", "2024"),
    ],
)
def test_overrides_take_the_type_of_their_key(key, text, value):
    assert flatten(read_config("quickstart", {key: text}))[key] == value


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("optimizer.lerning_rate", "1", r"Did you mean optimizer\.learning_rate\?"),
        ("train.learning_rate", "1", r"Did you mean optimizer\.learning_rate\?"),
        ("eval.scale", "1", r"Did you mean eval\.scales\?"),
        ("train.steps", "0", r"train\.steps must be a whole number of at least 1, or None, got 0"),
        ("train.steps", "1.5", "whole number"),
        ("optimizer.learning_rate", "fast", "a number"),
        ("eval.flip", "maybe", "True or False"),
        ("model.fusion", "carafe", "'freqfusion', 'bilinear', 'nearest'"),
        ("augment.crop_size", "64", "a pair"),
    ],
)
def test_bad_overrides_are_named(key, text, message):
    with pytest.raises(ValueError, match=message):
        read_config("quickstart", {key: text})


@pytest.mark.parametrize(
    "body",
    [
        "config = default_config('semantic'); config.train.stepz = 3; return config",
        "config = default_config('semantic'); config.train.update(stepz=3); return config",
        "return {'task': 'semantic', 'train': {'stepz': 3}}",
    ],
)
def test_a_misspelt_key_in_a_file_suggests_the_right_one(tmp_path, body):
    path = tmp_path / "mine.py"
    path.write_text(f"from freqjax.config import default_config\ndef get_config(): {body}\n")
    with pytest.raises(ValueError, match=r"(?s)stepz.*Did you mean .*steps"):
        read_config(str(path))


def test_a_misspelt_config_name_suggests_the_right_one():
    with pytest.raises(ValueError, match=r"Did you mean quickstart\?"):
        read_config("quikstart")


def test_a_config_survives_json():
    config = read_config("camvid_fcn_plus")
    assert make_config(json.loads(json.dumps(config.to_dict()))) == config


def test_the_config_offers_every_freqfusion_option_at_its_default():
    fields = {field.name: field.default for field in dataclasses.fields(FreqFusion)}
    for name in ("dtype", "param_dtype", "parent", "name"):
        del fields[name]
    assert default_config("semantic").model.freqfusion.to_dict() == fields


@pytest.mark.parametrize("task", TASKS)
def test_the_docs_list_every_key(task):
    sections = (ROOT / "docs/config.md").read_text().split("\n## ")
    others = tuple(name for name in TASKS if name != task)
    text = "".join(section for section in sections if not section.lower().startswith(others))
    keys = {key for key in flatten(default_config(task)) if ".freqfusion." not in key}
    assert set(re.findall(r"^\| `([\w.]+)`", text, re.M)) == keys


def test_the_examples_in_the_docs_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/modules.md").read_text(), re.S)
    assert examples
    for example in (example for example in examples if "nnx" not in example):
        exec(example, {"__name__": __name__})


def test_the_nnx_example_runs():
    pytest.importorskip("flax.nnx", reason="NNX does not import on this jax", exc_type=ImportError)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/modules.md").read_text(), re.S)
    (example,) = (example for example in examples if "nnx" in example)
    exec(example, {})


def test_the_readme_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    names = ("x", "hr", "source_features", "target_features", "roi_features")

    class Host(nn.Module):
        @nn.compact
        def __call__(self, x):
            exec(example, {"freqjax": freqjax, "lr": x[:, ::2, ::2]} | dict.fromkeys(names, x))

    assert (
        len(jax.eval_shape(Host().init, jax.random.key(0), np.ones((1, 4, 4, 32), "f"))["params"])
        == 4
    )


def test_the_modules_import_light_and_change_no_jax_setting():
    code = """
import sys, jax, flax.linen
before = dict(jax.config.values)
import freqjax
freqjax.ops, freqjax.layers, freqjax.models, freqjax.losses, freqjax.weights, freqjax.FreqFusion
heavy = {"orbax", "grain", "tensorflow", "tensorflow_datasets", "ml_collections", "torch", "cv2"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
assert before == dict(jax.config.values)
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
