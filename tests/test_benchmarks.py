import pytest

pytest.importorskip("torch", reason="the baselines need the bench extra")

from benchmarks import timing
from benchmarks.cases import CASES


@pytest.mark.parametrize("name", list(CASES))
def test_the_usual_baseline_computes_what_we_do(name):
    options = timing.Options("float32", ["usual"], repeats=1)
    row = timing.measure(CASES[name][0]((2, 8, 12, 32)), options, backward=True)
    assert {"ours_ms", "usual_ms", "floor_ms"} <= set(row)
