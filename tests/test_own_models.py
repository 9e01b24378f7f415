"""Users' own models, data, losses and optimisers, through Python and through the commands."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import freqjax
from freqjax import engine, losses
from freqjax.cli import main
from freqjax.config import default_config
from freqjax.config.tasks import TASKS, describe, make_task, without_data
from freqjax.errors import InputError
from freqjax.tasks import semantic
from freqjax.tasks.base import Stream
from tests import coco, folders

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "own_models.md").read_text()
KEY = jax.random.key(0)


class Pixels(nn.Module):
    count: int = 2
    widths: list = dataclasses.field(default_factory=lambda: [4])  # A list has no hash.

    @nn.compact
    def __call__(self, images, *, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(images)
        x = nn.Dropout(0.1, deterministic=not train)(nn.Dense(self.widths[0])(x))
        return {"logits": nn.Dense(self.count)(x)}


def examples(seeds, bands=5):
    """Floats in which only the last band tells the class, by a step that 8 bits would lose."""
    made = []
    for rng in map(np.random.default_rng, seeds):
        labels = np.kron(rng.integers(0, 2, (4, 4)), np.ones((4, 4), int))
        image = rng.normal(1000, 300, (16, 16, bands))
        image[..., -1] = 0.3 + 1e-3 * labels
        made.append({"image": image.astype(np.float32), "labels": labels})
    return made


def as_it_is(example, rng):
    return example


def pixel_task(model=None, **options):
    options = {"class_names": ("a", "b"), "crop_size": (16, 16), "augment": as_it_is} | options
    return freqjax.Semantic(model or Pixels(), examples(range(8)), examples((8, 9)), **options)


def test_the_page_and_the_notebook_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = {"__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.S)[0], page)
    notebook = {"__name__": __name__}
    for cell in json.loads((DOCS / "own_model.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]).replace("runs/roofs", "runs/notebook"), notebook)
    expected = page["predict"].probabilities(page["image"])
    np.testing.assert_array_equal(notebook["roof"][..., 0], expected[..., 1])
    np.testing.assert_array_equal(expected.argmax(-1), page["predict"](page["image"]))
    np.testing.assert_allclose(expected.sum(-1), 1, 1e-6)


def test_the_commands_take_a_model_from_a_config_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("roofs.py").write_text(re.findall(r"```python\n(.*?)```", PAGE, re.S)[1])
    folders.write_folder(Path("DIR"))
    for line in re.findall(r"```sh\n(.*?)```", PAGE, re.S)[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert json.loads(Path("runs/tiny/scores.json").read_text())["num_examples"] == 3
    assert len(list(Path("results/masks").iterdir())) == 3
    stored = Path("model/config.json").read_text()
    assert not re.search("roofs|TinyNet|lambda", stored)
    for command in ("eval", "train"):
        assert main([command, "--workdir=runs/tiny"]) == 1
        assert "--config" in capsys.readouterr().err
    assert main(["train", "--config=roofs.py", "--dry_run", "--devices=4"]) == 0


def test_own_parts_learn_resume_exactly_and_reopen(tmp_path):
    rows = []

    def run(name, steps, task=None, **options):
        task = task or pixel_task(loss=optax.softmax_cross_entropy_with_integer_labels)
        options = {"optimizer": optax.adam(0.1), "batch_size": 4, "log_every": 6} | options
        return freqjax.train(task, tmp_path / name, steps=steps, **options)

    whole = run("whole", 12, callbacks=[lambda step, scalars: rows.append((step, scalars))])
    assert [step for step, _ in rows] == [6, 12, 12]
    assert ("custom" in rows[0][1], rows[-1][1]["val/miou"]) == (True, 1.0)
    run("parts", 6)
    chex.assert_trees_all_equal(run("parts", 12).variables, whole.variables)
    (new,) = examples([20])
    opened = freqjax.load(tmp_path / "whole", model=Pixels())
    np.testing.assert_array_equal(opened(new["image"]), new["labels"])
    assert opened.config.augment.crop_size == (16, 16)
    with pytest.raises(InputError, match="model=MODEL"):
        freqjax.load(tmp_path / "whole")
    with pytest.raises(InputError, match="model's variables differ"):
        freqjax.load(tmp_path / "whole", model=Pixels(widths=[5]))
    with pytest.raises(InputError, match=r"custom\.loss: your own there, unset now"):
        run("whole", 13, pixel_task())


def test_fine_tuning_and_pretrained_variables(tmp_path, monkeypatch):
    def start(name, task, **options):
        predict = freqjax.train(
            task, tmp_path / name, steps=1, batch_size=4, optimizer=optax.sgd(0.0), **options
        )
        return predict.variables["params"]

    monkeypatch.setattr("freqjax.runs.job.Job.validate", lambda *_: {})
    ones = start("a", pixel_task(), pretrained=lambda x: jax.tree.map(jnp.ones_like, x))
    task = pixel_task(lambda data: Pixels(data.num_classes), class_names=("c", "d"))
    tuned = start("b", task, init_from=tmp_path / "a")
    assert (ones["Dense_1"]["kernel"] == 1).all()
    assert (tuned["Dense_0"]["kernel"] == 1).all()
    assert (tuned["Dense_1"]["kernel"] != 1).all()
    with pytest.raises(InputError, match="in the same shapes"):
        start("c", pixel_task(), pretrained=lambda x: {"params": x["params"]})


def first_loss(task):
    task = task.prepare()
    return jax.eval_shape(
        task.loss, jax.eval_shape(task.init, KEY), next(task.batches(Stream(), 2)), KEY
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pixel_task(Pixels), "such as MyNet"),
        (lambda: pixel_task(loss="dice"), "a function or a freqjax.tasks.semantic.Loss"),
        (lambda: freqjax.Semantic(Pixels(), iter([])), "__len__ and __getitem__"),
        (lambda: first_loss(pixel_task(Pixels(3))), "the data has 2 classes"),
        (lambda: first_loss(pixel_task(loss=lambda logits, _: logits)), "must return a scalar"),
        (lambda: freqjax.train(pixel_task(), "none", epoch=1), "Did you mean epochs"),
        (lambda: freqjax.train(pixel_task(crop_size=(0, 8)), "none"), "crop_size must be"),
        (lambda: freqjax.train(pixel_task(), "none", overrides={"eval.flip": True}), "the task"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_model_of_one_size_predicts_in_windows():
    class Positions(nn.Module):
        @nn.compact
        def __call__(self, images, *, train):
            return images[..., :2] + self.param("p", nn.initializers.zeros, (*images.shape[1:3], 2))

    assert pixel_task(Positions()).prepare().tiling.window == (16, 16)
    assert pixel_task().prepare().tiling.window == ()


def test_train_and_val_may_be_two_folders(tmp_path):
    for name, seeds in (("a", range(4)), ("b", (4, 5))):
        for seed in seeds:
            folders.write_example(tmp_path / name, "", f"{seed}", seed=seed)
    task = freqjax.Semantic(Pixels(3), tmp_path / "a", tmp_path / "b").prepare()
    assert (len(task.data("train")), len(task.data("val"))) == (4, 2)
    again = make_task(freqjax.config.reading.with_values({}, describe(task))).restore(task.record)
    assert again.data("val").digests == task.data("val").digests


def test_a_detector_takes_arrays_and_a_loss():
    masks = np.zeros((1, 64, 64), bool)
    masks[0, 8:40, 16:48] = True
    images = np.random.default_rng(0).integers(0, 255, (3, 64, 64, 3), np.uint8)
    data = [{"image": image, "masks": masks, "classes": [1]} for image in images]
    model = without_data(coco.tiny_config({"data.num_classes": 2})).model
    task = freqjax.Instance(
        model,
        data,
        class_names=("cat", "dog"),
        crop_size=(64, 64),
        loss=lambda samples: {"all": sum(losses.mask_rcnn(samples).values())},
    )
    assert list(first_loss(task)[0]) == ["all"]
    assert task.prepare().data("val")[0].classes.tolist() == [1]


def test_a_matcher_of_ones_own_trains_and_transfers_points(tmp_path):
    class Cosines(nn.Module):
        @nn.compact
        def __call__(self, source, target, *, train):
            cells = nn.Conv(16, (8, 8), strides=8)
            a, b = (nn.standardize(cells(images)) for images in (source, target))
            return jnp.einsum("bijc,bklc->bijkl", a, b)

    points = np.array([[12.0, 20.0], [20.0, 4.0]])
    images = np.random.default_rng(0).integers(0, 255, (6, 32, 32, 3), np.uint8)
    data = [
        {
            "source": np.roll(x, 8, 1),
            "target": x,
            "source_points": np.add(points, (8, 0)),
            "target_points": points,
        }
        for x in images
    ]
    task = freqjax.Correspondence(Cosines(), data[:4], data[4:], crop_size=(32, 32))
    predict = freqjax.train(task, tmp_path, epochs=2, batch_size=4)
    assert engine.Checkpoints(tmp_path).steps() == [2]
    moved, _ = predict(data[5]["source"], data[5]["target"]).transfer(points)
    np.testing.assert_allclose(moved, data[5]["source_points"], atol=3)


@pytest.mark.parametrize("name", TASKS)
def test_python_and_configs_have_the_same_defaults(name):
    described, config = describe(TASKS[name](Pixels(), "")), default_config(name)
    assert {key for key, value in described.items() if config[key] != value} == {"custom.model"}
    sections = [
        f"{name}.{key}" for name in ("augment", "loss", "eval", "data") for key in config[name]
    ]
    assert set(sections) - set(described) == {"data.val_path"}


def test_a_function_replaces_our_augmentation_and_the_class_adds_to_it():
    ours = semantic.Augmentation(transform=as_it_is)
    assert pixel_task(augment=ours).augmentation.flip
    task = pixel_task().prepare()
    images = [example["image"] for example in task.train]
    for image in next(task.batches(Stream(), 8))["image"]:
        assert any(np.array_equal(image, own) for own in images)
