import pytest

pytest.importorskip("torchvision", reason="the baselines need the bench extra")

from benchmarks import timing
from benchmarks.cases import CASES


@pytest.mark.parametrize("name", list(CASES))
def test_the_usual_baseline_computes_what_we_do(name):
    options = timing.Options("float32", ["usual"], repeats=1)
    build, _, small = CASES[name]
    case = build(small)
    row = timing.measure(case, options, backward=case.backward)
    assert {"ours_ms", "usual_ms", "floor_ms"} <= set(row)
