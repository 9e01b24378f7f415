"""The script behind the tables of docs/results.md."""

import pytest

from benchmarks import results
from freqjax.cli import main
from freqjax.runs import comparison


@pytest.mark.parametrize("name", results.COMPARISONS)
def test_each_comparison_is_accepted_with_its_baselines(name, tmp_path, monkeypatch):
    compared = []
    monkeypatch.setattr(comparison, "compare", lambda configs, *_: compared.extend(configs) or ())
    assert main(results.command(name, tmp_path, tmp_path)) == 0
    assert compared == ["method", *results.COMPARISONS[name][2]]
