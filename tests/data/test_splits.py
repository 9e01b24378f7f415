"""What a split's name means, in each task's own files."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from freqjax import runs
from freqjax.cli import main
from freqjax.data.history import NEW_MODEL, History
from freqjax.data.layout import role, role_in_path
from tests import coco, folders, pairs
from tests.reopen import job_of, reopened

ALL_TASKS = pytest.mark.parametrize("helper", [folders, coco, pairs])


def write(helper, root, seeds, group=lambda n: ""):
    """Undivided data with one example for each seed, named by its position."""
    shutil.rmtree(root, ignore_errors=True)
    content, rows = {"images": [], "annotations": [], "categories": coco.CATEGORIES}, []
    for n, seed in enumerate(seeds):
        if helper is folders:
            folders.write_example(root, group(n), f"{n}", seed=seed)
        elif helper is coco:
            drawn = coco.draw(root / group(n) / f"{n}", 2, seed)
            name = f"{group(n)}/{n}/0.png".lstrip("/")
            content["images"].append({"id": n, "file_name": name})
            content["annotations"] += [a | {"image_id": n} for a in drawn["annotations"]]
        else:
            drawn = pairs.draw(root / f"{n}", 1, seed)
            rows += [f"{row.replace('images/', f'{n}/images/')},{group(n)}" for row in drawn]
    if helper is coco:
        coco.write(root / "annotations.json", content)
    if helper is pairs:
        (root / "all.csv").write_text("\n".join([pairs.HEADER + ",split", *rows]))
    return root


def task_on(helper, root, history=NEW_MODEL, **overrides):
    return runs.prepare_task(helper.tiny_config({"data.path": root} | overrides), history)


@ALL_TASKS
def test_val_stays_the_held_out_examples_when_one_is_deleted(helper, tmp_path):
    task = task_on(helper, write(helper, tmp_path, range(20)))
    gone, left = task.data("val").digests
    whole = task_on(helper, tmp_path, **{"data.val_split": ""}).data("train")
    seeds = sorted(range(20), key=str) if helper is folders else list(range(20))
    del seeds[whole.digests.index(gone)]
    write(helper, tmp_path, seeds[::-1])  # Every file is renamed too.
    selection = reopened(task).splits.select("val")
    assert (selection.data.digests, selection.title) == ([left], "val")


@ALL_TASKS
def test_other_data_is_told_by_content_and_no_name_reaches_training_data(helper, tmp_path):
    task = task_on(helper, write(helper, tmp_path / "a", range(10)))
    namesakes = reopened(task, write(helper, tmp_path / "b", range(10, 20)))
    assert (len(namesakes.data("val")), namesakes.splits.select("val").title) == (10, "all")
    assert namesakes.splits.count_trained_on("val") == 0
    with pytest.raises(ValueError, match="has no split 'test'"):
        reopened(task).data("test")


def test_a_single_list_is_a_test_split_only_if_it_is_other_data(tmp_path):
    own, other = (write(pairs, tmp_path / f"{n}", range(n, n + 5)) / "all.csv" for n in (0, 5))
    task = task_on(pairs, own)
    assert len(reopened(task, other).data("test")) == 5
    with pytest.raises(ValueError, match="has no split 'test': it is a single list"):
        reopened(task).data("test")


@ALL_TASKS
def test_copies_stay_on_one_side(helper, tmp_path):
    task = task_on(helper, write(helper, tmp_path, [*range(10)] * 2))
    train, val = task.data("train").digests, task.data("val").digests
    assert (len(train), len(val), set(train) & set(val)) == (18, 2, set())


@ALL_TASKS
def test_splits_inside_one_source_are_not_pooled(helper, tmp_path):
    groups = ["site_a/TRAIN-1"] * 3 + ["site_b/train"] * 2 + ["site_a/val_01"] * 2 + ["x/testA"]
    task = task_on(helper, write(helper, tmp_path, range(8), groups.__getitem__))
    assert [len(task.data(name)) for name in ("train", "val", "test")] == [5, 2, 1]
    assert job_of(task).facts["held_out"] == []


@pytest.mark.parametrize(
    "names",
    [("Train", "Val", "Test"), ("train2017", "val2017"), ("training_set", "ValidationImages")],
)
def test_split_folders_in_other_spellings(tmp_path, names):
    groups = [names[0]] * 4 + [*names[1:]] * 2
    task = task_on(folders, write(folders, tmp_path, range(len(groups)), groups.__getitem__))
    assert (len(task.data("train")), len(task.data("val"))) == (4, 2)


def test_a_test_folder_is_never_trained_on(tmp_path):
    write(folders, tmp_path, range(4), ["a", "a", "b", "Test"].__getitem__)
    with pytest.raises(ValueError, match=r"has no split 'train'.*It has Test, a, b"):
        task_on(folders, tmp_path)


def test_words_that_only_contain_a_splits_name():
    assert [role(name) for name in ("trainval", "train_station", "latest")] == ["", "", ""]
    assert [role_in_path(path) for path in ("images/valley", "contest/strain")] == ["", ""]


def test_a_validation_split_that_repeats_training_images_is_counted(tmp_path):
    write(folders, tmp_path, [0, 1, 2, 0, 1, 7], (["train"] * 3 + ["val"] * 3).__getitem__)
    note = PngImagePlugin.PngInfo()
    note.add_text("Comment", "The bytes differ, but not the pixels.")
    Image.open(tmp_path / "images/val/3.png").copy().save(
        tmp_path / "images/val/3.png", pnginfo=note
    )
    assert reopened(task_on(folders, tmp_path)).splits.count_trained_on("val") == 2


def test_unlabelled_masks_are_not_held_out_and_cannot_be_a_whole_split(tmp_path):
    write(folders, tmp_path / "a", range(10))
    (name,) = job_of(task_on(folders, tmp_path / "a")).facts["held_out"]
    Image.new("L", (32, 24), 255).save(tmp_path / "a" / name.replace("images", "masks"))
    assert job_of(task_on(folders, tmp_path / "a")).facts["held_out"] != [name]
    write(folders, tmp_path / "b", range(3), ["train", "train", "val"].__getitem__)
    Image.new("L", (32, 24), 255).save(tmp_path / "b/masks/val/2.png")
    with pytest.raises(ValueError, match="is ignored"):
        task_on(folders, tmp_path / "b")


@ALL_TASKS
def test_resuming_notices_other_examples_but_not_other_names(helper, tmp_path):
    first = task_on(helper, write(helper, tmp_path / "a", range(10)))
    history = dataclasses.replace(first.splits.history, resumed=True)
    moved = task_on(helper, write(helper, tmp_path / "b", range(10)[::-1]), history)
    assert job_of(moved).facts["history"] == job_of(first).facts["history"]
    with pytest.raises(ValueError, match=r"other data: 2 of the 11 training examples .* are new"):
        task_on(helper, write(helper, tmp_path / "b", range(12)), history)


def test_resuming_notices_other_labels(tmp_path):
    first = task_on(coco, write(coco, tmp_path, range(4)))
    content = json.loads((tmp_path / "annotations.json").read_text())
    coco.write(
        tmp_path / "annotations.json", content | {"annotations": content["annotations"][::2]}
    )
    with pytest.raises(ValueError, match="labelled anew"):
        task_on(coco, tmp_path, dataclasses.replace(first.splits.history, resumed=True))


@ALL_TASKS
def test_format_1s_names_give_the_same_history(helper, tmp_path):
    task = task_on(helper, write(helper, tmp_path / "a", range(20)))
    old = {"held_out": job_of(task).facts["held_out"]}, {"data": {"path": task.train}}
    named = History.read(*old)
    resumed = task_on(helper, tmp_path / "a", dataclasses.replace(named, resumed=True))
    assert job_of(resumed).facts == job_of(task).facts
    other = write(helper, tmp_path / "b", range(20, 40))
    assert len(reopened(task, other, named).splits["val"]) == 20
    with pytest.raises(ValueError, match="other data"):
        task_on(helper, other, dataclasses.replace(named, resumed=True))
    moved = (tmp_path / "a").rename(tmp_path / "moved")
    assert reopened(task, moved, named).splits["val"].names == task.data("val").names


def test_a_format_1_run_that_pooled_its_splits_reports_that(tmp_path):
    write(folders, tmp_path, range(8), (["Train"] * 4 + ["Val"] * 4).__getitem__)
    config = folders.tiny_config({"data.path": tmp_path})
    named = History.read({"held_out": ["images/Val/7.png"]}, config.to_dict())
    assert reopened(task_on(folders, tmp_path), None, named).splits.count_trained_on("val") == 3


def test_the_commands_keep_training_data_out_of_scores_and_exports(tmp_path, capsys):
    def command(name, *flags):
        return main([name, f"--workdir={tmp_path / 'run'}", *flags])

    def scores(*flags):
        assert command("eval", f"--output={tmp_path / 'scores.json'}", *flags) == 0
        record = json.loads((tmp_path / "scores.json").read_text())
        return [record[key] for key in ("split", "num_examples", "num_trained_on")]

    data = write(folders, tmp_path / "patients", range(20))
    options = {"data.path": data, "train.steps": 1, "model.backbone.width": 2}
    runs.train(folders.tiny_config(options), tmp_path / "run")
    assert scores() == ["val", 2, 0]
    assert scores("--split=train") == ["train", 18, 18]
    assert "has trained on 18 of them" in capsys.readouterr().out

    assert command("export", f"--output={tmp_path / 'model'}") == 0
    assert main(["eval", f"--workdir={tmp_path / 'model'}", f"--data={data}"]) == 0
    assert not (tmp_path / "model/scores_worst.png").exists()
    history = runs.open_run(tmp_path / "run").task.splits.history
    secrets = ["patients", "images/", str(Path(__file__).parents[2]), *history.trained_on]
    content = b"".join(file.read_bytes() for file in (tmp_path / "model").iterdir())
    assert [word for word in [*secrets, *history.held_out] if word.encode() in content] == []
    assert scores(f"--workdir={tmp_path / 'model'}", f"--data={data}") == ["all", 20, None]

    write(folders, data, range(1, 21))
    with pytest.raises(ValueError, match=r"run on other data.*data\.allow_changes"):
        runs.train(folders.tiny_config(options), tmp_path / "run")
