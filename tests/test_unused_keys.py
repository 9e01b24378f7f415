"""A key on the command line takes its own value, and has an effect or is refused."""

import fnmatch

import pytest

from freqjax import engine, runs
from freqjax.cli import _take_overrides, main
from freqjax.config import default_config, flatten, read_config, shipped_configs, unused
from freqjax.config.tasks import TASKS
from tests.test_format_1 import FORMAT_1


def test_a_bare_flag_takes_only_true_or_false():
    words = "--config.eval.flip a.jpg --config.augment.flip false --config.seed 3 b.jpg"
    overrides = {"eval.flip": "True", "augment.flip": "false", "seed": "3"}
    assert _take_overrides(words.split()) == (["a.jpg", "b.jpg"], overrides)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--config.data.path", "data.path needs a value"),
        ("--config.data.val_split --workdir=w", "val_split needs a value"),
        ("--config.eval.flp a.jpg", "Did you mean eval.flip?"),
    ],
)
def test_another_bare_key_is_refused(words, message, capsys):
    assert main(["train", "--config=quickstart", *words.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("quickstart", "model.ham.rank=8", "model.head=fpn"),
        ("quickstart", "model.head=fcn model.neck_features=8", "model.head=fcn"),
        ("quickstart", "model.fusion=nearest model.freqfusion.padding=reflect", "fusion=nearest"),
        ("quickstart", "model.freqfusion.upsample_mode=bicubic", "semi_conv=True"),
        ("quickstart", "optimizer.milestones=0.5", "schedule=poly"),
        ("camvid_fcn_plus", "model.fusion=nearest", "model.head=fcn"),
        ("quickstart", "loss.aux=1", "aux_features=0"),
        ("quickstart", "data.mask_key=label", "tfds:"),
        ("semantic", "model.backbone.grc_grid=2,2", "grc_stages="),
        ("semantic", "eval.stride=8,8", "eval.mode=auto"),
        ("instance", "model.mask.head=grid loss.dct=1", "mask.head=grid"),
        ("instance", "model.freqfusion.lowpass_kernel=3", "fusion=nearest"),
        ("correspondence", "optimizer.backbone_multiplier=0.5", "freezes"),
    ],
)
def test_an_override_without_effect_is_refused_with_its_cause(name, settings, cause):
    overrides = dict(setting.split("=") for setting in settings.split())
    with pytest.raises(ValueError, match=f"{list(overrides)[-1]}=.* has no effect .*{cause}"):
        read_config(name, overrides)


def test_an_override_may_leave_a_files_keys_unused():
    changes = {"model.fusion": "bilinear", "model.backbone.grc_stages": "()", "model.head": "fcn"}
    assert read_config("quickstart", changes).model.neck_features == 32
    assert all(map(read_config, shipped_configs()))


def test_a_file_answers_for_the_keys_that_it_spells_out(tmp_path):
    start = "from freqjax.config import read_config\ndef get_config():\n"
    start += " c = read_config('quickstart'); c.model.head = 'fcn'\n"
    (path := tmp_path / "mine.py").write_text(start + " return c")
    assert read_config(str(path)).model.head == "fcn"
    path.write_text(start + " c.model.ham.rank = 4; return c")
    with pytest.raises(ValueError, match=r"model\.ham\.rank=4 has no effect"):
        read_config(str(path))
    assert read_config(str(path), {"model.head": "ham"}).model.ham.rank == 4


def test_only_a_new_run_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "train", lambda *_: None)
    command = ["train", "--config=quickstart", f"--workdir={tmp_path}", "--config.loss.aux=1"]
    assert main(command) == 1
    monkeypatch.setattr(engine.Checkpoints, "steps", lambda *_: [1])
    assert main(command) == 0


def test_overrides_of_a_checkpoint_count(tmp_path, capsys):
    with pytest.raises(ValueError, match=r"eval\.window=.* no effect with eval\.mode=whole"):
        runs.open_run(FORMAT_1 / "export", None, {"eval.mode": "whole", "eval.window": "64,64"})
    command = ["predict", f"--workdir={FORMAT_1 / 'export'}", f"--output={tmp_path}", "a.jpg"]
    assert main([*command, "--config.data.class_names=a,b,c"]) == 1
    assert "no effect on predict" in capsys.readouterr().err


def test_each_rule_names_real_keys():
    keys = {key for task in TASKS for key in flatten(default_config(task))}
    assert all(fnmatch.filter(keys, name) for rule in unused.RULES for name in rule.keys.split())
