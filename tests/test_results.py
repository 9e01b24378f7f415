"""The script behind the table of docs/results.md."""

import argparse
import json

import pytest

from benchmarks import results
from freqjax.config import flatten, read_config

ENTRIES = {entry.name: entry for entry in results.ENTRIES}


def settings(name):
    entry = ENTRIES[name]
    return flatten(read_config(entry.config, dict(key.split("=") for key in entry.changed)))


@pytest.mark.parametrize(
    ("baseline", "method", "keys"),
    [
        ("bilinear", "freqfusion", {"model.fusion"}),
        ("fcn", "fcn_plus", {"model.backbone.grc_stages", "eval.mode"}),  # FCN+ slides unasked.
        ("grid", "dct", {"model.mask.head"}),
        ("isotropic", "non_isotropic", {"model.variant"}),
    ],
)
def test_a_baseline_differs_in_the_method_alone(baseline, method, keys):
    ours = settings(method)
    assert {key for key, value in settings(baseline).items() if value != ours[key]} == keys
    assert results.schedule(ENTRIES[baseline], 0.25) == results.schedule(ENTRIES[method], 0.25)


def test_finished_runs_are_read_and_give_a_mean_and_a_range(tmp_path):
    for seed, value in enumerate((0.6, 0.5, 0.55)):
        (workdir := tmp_path / f"dct-1600-{seed}").mkdir()
        scores = {"step": 1600, "mask_ap": value, "box_ap": 0.7}
        (workdir / "scores.json").write_text(json.dumps(scores))
    options = argparse.Namespace(
        data=tmp_path / "absent", output=tmp_path, share=0.5, formulations=None
    )
    runs = [results.scores_of(ENTRIES["dct"], seed, options) for seed in range(3)]
    assert results.row(ENTRIES["dct"], runs) == (
        "| Mask R-CNN, DCT | 1600 | mask AP 0.550 (0.500 to 0.600) "
        "| box AP 0.700 (0.700 to 0.700) |  |"
    )
