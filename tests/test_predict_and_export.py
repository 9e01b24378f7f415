"""`freqjax predict`, `export` and `inspect`, on the committed checkpoints."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import freqjax
from freqjax.cli import main
from freqjax.data.instance.masks import decode_rle
from freqjax.reporting.files import distinct
from tests import coco, folders, pairs
from tests.checks import assert_close
from tests.test_format_1 import FORMAT_1, predict

ROOT = Path(__file__).parents[1]
HELPERS = {"semantic": folders, "instance": coco, "correspondence": pairs}


def reference(task):
    return dict(np.load(FORMAT_1 / f"{task}.npz"))


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def run_predict(task, output, *inputs):
    status = main(
        ["predict", f"--workdir={FORMAT_1 / task}", f"--output={output}", *map(str, inputs)]
    )
    return status, json.loads((output / "predictions.json").read_text())


def test_namesakes_do_not_collide_and_a_bad_file_loses_no_other(tmp_path, capsys):
    images, labels = reference("semantic").values()
    files = [
        save(images[0], tmp_path / "in/a.png"),
        save(images[1], tmp_path / "in/a.bmp"),
        save(images[1], tmp_path / "in/deep/a.png"),
        save(images[0], tmp_path / "other/A.png"),
    ]
    (tmp_path / "in/broken.jpg").write_text("no image")
    for _ in range(2):  # The second time, the results lie among the inputs.
        status, summary = run_predict(
            "semantic",
            tmp_path / "in",
            tmp_path / "in",
            files[3],
            files[0],
            tmp_path / "absent.png",
        )
        assert (status, len(summary["images"]), len(summary["failed"])) == (1, 4, 2)
        assert "broken.jpg is not an image" in capsys.readouterr().err
    entries = {entry["file_name"]: entry for entry in summary["images"]}
    for file, index in zip(files, (0, 1, 1, 0), strict=True):
        np.testing.assert_array_equal(
            Image.open(tmp_path / "in" / entries[str(file)]["mask"]), labels[index]
        )
        assert Image.open(tmp_path / "in" / entries[str(file)]["overlay"]).width > 32


def test_inputs_and_other_peoples_files_are_never_overwritten(tmp_path):
    predictor, root = freqjax.load(FORMAT_1 / "semantic"), folders.write_folder(tmp_path / "data")
    with pytest.raises(ValueError, match="masks holds something else"):
        predictor.write(root / "images", root)
    assert predictor.write(root / "images/val", tmp_path / "out") == []
    with pytest.raises(ValueError, match="lies where results go"):
        predictor.write(tmp_path / "out/masks/val0.png", tmp_path / "out")


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["a", "A", "a_2", "a_2_2", "a_3", "b"])))
def test_names_become_distinct_and_keep_their_stems(names):
    given = distinct(names)
    assert len(set(map(str.casefold, given))) == len(names)
    assert all(map(str.startswith, given, names))


def test_16_bit_input_is_scaled_by_the_checkpoints_range(tmp_path):
    images, labels = reference("semantic").values()
    predictor = freqjax.load(FORMAT_1 / "semantic")
    np.testing.assert_array_equal(predictor(images * np.uint16(257)), labels)
    overrides = {"data.intensity_range": "0,4095"}
    predictor = freqjax.runs.open_run(FORMAT_1 / "semantic", None, overrides).predictor()
    np.testing.assert_array_equal(predictor(images * np.uint16(16)), labels)


def test_predicted_instances_are_a_coco_file_that_trains(tmp_path):
    expected = reference("instance")
    status, summary = run_predict(
        "instance", tmp_path / "out", save(expected["images"][0], tmp_path / "a.png")
    )
    assert (status, [entry["category_id"] for entry in summary["annotations"]]) == (0, [0, 7])
    assert_close(
        np.array([decode_rle(e["segmentation"]).sum() for e in summary["annotations"]]),
        expected["areas"],
    )
    config = coco.tiny_config({"data.path": tmp_path / "out", "data.val_split": ""})
    assert freqjax.runs.prepare_task(config).data("train")[0].classes.tolist() == [0, 1]


def test_pairs_come_as_files_or_as_a_list(tmp_path):
    files = [
        save(image, tmp_path / f"{n}.png")
        for n, image in enumerate(reference("correspondence")["images"])
    ]
    matches = freqjax.load(FORMAT_1 / "correspondence")(*files)
    (entry,) = run_predict("correspondence", tmp_path / "out", *files)[1]["pairs"]
    np.testing.assert_array_equal(
        np.load(tmp_path / "out" / entry["flow"])["flow"], matches.flow()[0]
    )
    rows = "source_image,target_image,target_x,target_y\n0.png,1.png,9,30\n0.png,1.png,40,8\n"
    rows += "0.png,gone.png,1,1\n1.png,0.png,,"
    (tmp_path / "pairs.csv").write_text(rows)
    status, summary = run_predict("correspondence", tmp_path / "out", tmp_path / "pairs.csv")
    assert (status, [len(entry["confidence"]) for entry in summary["pairs"]]) == (1, [2, 25])
    assert_close(
        np.array(summary["pairs"][0]["source_points"]), matches.transfer([[9, 30], [40, 8]])[0]
    )


@pytest.mark.parametrize("task", HELPERS)
def test_an_export_and_its_program_reproduce_the_checkpoint(task, tmp_path):
    expected, folder = reference(task), tmp_path / "export"
    images = expected.pop("images")
    size = {"semantic": "32,32", "instance": "64,96"}.get(task, "")
    assert (
        main(["export", f"--workdir={FORMAT_1 / task}", f"--output={folder}", f"--size={size}"])
        == 0
    )
    assert main(["export", f"--workdir={FORMAT_1 / task}", f"--output={folder}"]) == 1
    assert_close(predict(folder, task, images), expected, 1e-4)
    assert (
        main(
            [
                "eval",
                f"--workdir={folder}",
                f"--data={HELPERS[task].write_folder(tmp_path / 'data')}",
                "--split=val",
            ]
        )
        == 0
    )

    inputs = images[:, None]
    if task != "correspondence":
        extent = (24, 32) if task == "semantic" else (64, 77)
        canvas = np.zeros((1, *map(int, size.split(",")), 3), np.uint8)
        canvas[0, : extent[0], : extent[1]] = Image.fromarray(images[0]).resize(
            extent[::-1], Image.Resampling.BILINEAR
        )
        inputs = canvas, np.array([extent], np.int32)
    np.savez(folder / "inputs.npz", *inputs)
    call = "\n".join(re.findall(r"^    (.*)", (folder / "README.md").read_text(), re.M))
    names = re.search(r"call\((.*)\)", call)[1]
    code = "import sys, jax, numpy; sys.modules['freqjax'] = None\n"
    code += f"{names} = numpy.load('inputs.npz').values()\n{call}\n"
    code += "numpy.savez('outputs.npz', **outputs)"
    subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        check=True,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
    )
    outputs = {name: x[0] for name, x in np.load(folder / "outputs.npz").items()}
    if task == "semantic":
        np.testing.assert_array_equal(outputs["labels"][:24], expected["labels"][0])
    elif task == "instance":
        boxes = outputs["boxes"][outputs["valid"]] * np.tile([96 / 77, 80 / 64], 2)
        assert_close(
            (boxes, outputs["scores"][outputs["valid"]]),
            (expected["boxes"], expected["scores"]),
            1e-4,
        )
    else:
        assert_close(outputs["volume"], expected["volume"], 1e-4)


def test_an_export_of_format_1_opens_and_a_damaged_one_is_named(tmp_path):
    images, labels = reference("semantic").values()
    np.testing.assert_array_equal(freqjax.load(FORMAT_1 / "export")(images), labels)
    folder = shutil.copytree(FORMAT_1 / "export", tmp_path / "export")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match=r"Cannot read .*model\.safetensors"):
        freqjax.load(folder)
    (folder / "config.json").write_text('{"export_format": 3}')
    with pytest.raises(ValueError, match=r"export format 3\. Upgrade"):
        freqjax.load(folder)


@pytest.mark.parametrize(
    ("task", "line"),
    [
        ("semantic", r"1 green +[\d,]+ +3\d\.\d\d%"),
        ("instance", r"blue +7 +31\.82%"),
        ("correspondence", r"dog +4 +50\.00%"),
    ],
)
def test_inspect_counts_and_draws(task, line, tmp_path, capsys):
    flags = [f"--data={HELPERS[task].write_folder(tmp_path)}", f"--output={tmp_path / 'sheet.png'}"]
    assert main(["inspect", f"--config={task}", *flags, "--config.augment.colour_jitter"]) == 0
    assert re.search(
        rf"(?s)train: \d+ examples.*heights.*val: \d examples.*{line}", capsys.readouterr().out
    )
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20


@pytest.mark.parametrize(
    ("page", "task"),
    [
        ("semantic", "semantic"),
        ("instance", "instance"),
        ("correspondence", "correspondence"),
        ("using", "semantic"),
    ],
)
def test_the_examples_on_each_page_run(page, task, tmp_path, monkeypatch):
    images = reference(task)["images"]
    shutil.copytree(FORMAT_1 / task, tmp_path / "runs/mine")
    if task == "semantic":
        shutil.copytree(
            tmp_path / "runs/mine/checkpoints/latest", tmp_path / "runs/mine/checkpoints/best"
        )
    save(images[0], tmp_path / "photos/a.jpg")
    monkeypatch.chdir(tmp_path)
    if page == "using":
        assert main(["export", "--workdir=runs/mine", "--output=model", "--size=512,512"]) == 0
    examples = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    assert examples
    for example in examples:
        exec(example, {"image": images[0], "source": images[0], "target": images[-1]})


def test_help_answers_without_importing_jax():
    code = "import sys; sys.modules['jax'] = None; from freqjax.cli import main; main(['--help'])"
    output = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True, text=True
    )
    assert all(
        command in output.stdout for command in ("train", "eval", "predict", "inspect", "export")
    )
