import dataclasses

import pytest

pytest.importorskip("torchvision", reason="the baselines need the bench extra")

import torch

from benchmarks import compiled, folders, pipelines
from benchmarks.baselines.counting import Counter, count_step
from benchmarks.cases import CASES
from benchmarks.measure import Options, measure


@pytest.mark.parametrize("name", list(CASES))
def test_the_usual_baseline_computes_what_we_do(name, request):
    if name.endswith(("_step", "_inference", "anc_head")) and name != "fcn_plus_step":
        request.getfixturevalue("slow")
    case = CASES[name].build(CASES[name].small, "float32")
    assert "memory_mb" in measure(case, case.passes[-1], Options("float32", ["usual"], repeats=0))


def test_operators_count_their_operands_and_results_but_views_are_free():
    x, row = torch.empty(10, 100, device="meta"), torch.ones(100)
    with Counter() as counter:
        (x.T.T + row.expand(10, 100))[:5].sum()
    assert (counter.operators, counter.traffic) == (2, 4 * (1000 + 100 + 1000) + 4 * (500 + 1))


@pytest.mark.parametrize("name", [case for case, _ in compiled.STEPS.values() if "dct" not in case])
def test_a_step_on_the_meta_device_moves_more_for_a_larger_batch(name):
    (operators, less), (same, more) = (
        count_step(CASES[name].build((18, batch, 128, 96), "float32")) for batch in (2, 4)
    )
    assert operators == same > 100
    assert less < more < 2 * less


def test_the_compiled_table_has_our_counts_beside_pytorchs(monkeypatch):
    pytest.importorskip("jax_plugins", reason="needs JAX's CUDA plug-in, but no GPU")
    name = "anc_r101_pf_pascal"
    monkeypatch.setattr(compiled, "STEPS", {name: compiled.STEPS[name]})
    (row,) = compiled.rows()
    assert row.keys() == compiled.COLUMNS.keys()
    assert 0 < row["launches"] < row["usual_operators"]
    assert 0 < row["traffic_gb"] < row["usual_traffic_gb"]


def test_a_baseline_that_computes_something_else_is_refused():
    case = CASES["global_shift"].build((1, 8, 8, 32), "float32")
    wrong = dataclasses.replace(case, theirs=lambda ops, weights, x: x)
    with pytest.raises(AssertionError, match="differs from ours"):
        measure(wrong, "fwd", Options("float32", ["usual"], repeats=0))


def test_pipelines_that_give_other_images_are_refused(tmp_path, monkeypatch):
    root = folders.write(tmp_path / "data", "correspondence", 8, 48, 64)
    pipelines.check("correspondence", root, {"size": (64, 64)})
    monkeypatch.setattr("benchmarks.baselines.loaders.MEAN", (0, 0, 0))
    with pytest.raises(AssertionError, match="usual pipeline"):
        pipelines.check("correspondence", root, {"size": (64, 64)})
