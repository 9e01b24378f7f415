"""`freqjax compare`."""

import json

import pytest

from freqjax.cli import main
from freqjax.config import flatten, read_config
from freqjax.reporting.comparison import gains, table
from freqjax.runs import comparison
from tests import folders


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("semantic", "model.fusion"),
        ("instance", "model.mask.head"),
        ("correspondence", "model.variant"),
        ("voc_fcn_plus", "model.backbone.grc_stages"),
        ("fcn_plus_r50_voc", "model.backbone.grc_stages"),
    ],
)
def test_the_usual_baseline_differs_in_the_method_alone(name, key):
    config = read_config(name)
    configs = comparison.variants(config, [comparison.usual_baseline(config)])
    method, baseline = map(flatten, configs.values())
    assert [name for name in method if method[name] != baseline[name]] == [key]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "seed=3"], "shares the seeds and the data"),
        (["--baseline", "model.fusion=freqfusion"], "no baseline for it"),
        (["--baseline", "bilinear"], "takes KEY=VALUE"),
        (["--baseline", "model.ham.rank=2"], "has no effect"),
        (["--seeds=0"], "at least 1"),
        (["--config.data.val_split="], "nothing to score"),
        (["--config.model.fusion=nearest"], "none of the methods"),
    ],
)
def test_what_would_not_be_a_comparison_is_refused(flags, message, tmp_path, capsys):
    assert main(["compare", "--config=semantic", f"--workdir={tmp_path}", *flags]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_gains_pair_the_seeds_and_have_students_interval():
    method, baseline = ([{"AP": x} for x in xs] for xs in ((0.5, 0.72, 0.94), (0.49, 0.7, 0.91)))
    assert table("grid", gains(method, baseline)).splitlines()[-1] == (
        "| AP | 0.720 | 0.700 | +0.020 | -0.005 to +0.045 | +0.010, +0.020, +0.030 |"
    )
    assert gains(method[:1], baseline[:1])[0]["margin"] is None


def test_it_trains_both_scores_as_eval_does_and_reuses_finished_runs(tmp_path, capsys):
    (config := tmp_path / "config.py").write_text(
        "from tests import folders\nget_config = lambda: folders.tiny_config({'train.steps': 2})"
    )
    data, workdir = folders.write_folder(tmp_path / "data"), tmp_path / "runs"
    command = ["compare", f"--config={config}", f"--data={data}", f"--workdir={workdir}"]
    assert main([*command, "--seeds=1"]) == 0
    assert "Against model.backbone.grc_stages=():" in capsys.readouterr().out
    found = json.loads((workdir / "comparison.json").read_text())
    assert main(["eval", f"--workdir={workdir}/method/seed-0"]) == 0
    scores = json.loads((workdir / "method/seed-0/scores.json").read_text())
    assert found["scores"]["method"][0]["mIoU"] == pytest.approx(scores["labelled_miou"])

    assert main([*command, "--seeds=1"]) == 0
    assert capsys.readouterr().out.count("Training is complete") == 2
    assert json.loads((workdir / "comparison.json").read_text()) == found
