"""The parts of a dry run for GPUs that need no plug-in."""

import types

import pytest
from jax.experimental import topologies

from freqjax.cli import main
from freqjax.engine.hlo import Counts
from freqjax.runs import dry_run

HLO = """HloModule example

%take_a_row (p: f32[8,100]) -> f32[1,100] {
  %p = f32[8,100]{1,0} parameter(0)
  ROOT %row = f32[1,100]{1,0} slice(%p), slice={[0:1], [0:100]}
}

%put_a_row (p: f32[8,100], r: f32[1,100]) -> f32[8,100] {
  %p = f32[8,100]{1,0} parameter(0)
  %r = f32[1,100]{1,0} parameter(1)
  %zero = s32[] constant(0)
  ROOT %put = f32[8,100]{1,0} dynamic-update-slice(%p, %r, %zero, %zero)
}

%body (x: f32[8,100]) -> f32[8,100] {
  %x = f32[8,100]{1,0} parameter(0)
  %row = f32[1,100]{1,0} fusion(%x), kind=kLoop, calls=%take_a_row
  %sum = f32[1,100]{1,0} all-reduce-start(%row), to_apply=%add
  %summed = f32[1,100]{1,0} all-reduce-done(%sum)
  ROOT %new = f32[8,100]{1,0} fusion(%x, %summed), kind=kLoop, calls=%put_a_row
}

%test (x: f32[8,100]) -> pred[] {
  %x = f32[8,100]{1,0} parameter(0)
  ROOT %go = pred[] custom-call(), custom_call_target="decide"
}

ENTRY %main (x: bf16[8,100]) -> f32[8,100] {
  %x = bf16[8,100]{1,0} parameter(0)
  %wide = f32[8,100]{1,0} convert(%x)
  %a = f32[8,100]{1,0} while(%wide), condition=%test, body=%body, x={"known_trip_count":{"n":"5"}}
  ROOT %b = f32[8,100]{1,0} while(%a), condition=%test, body=%body
}
"""


def test_a_counted_loop_repeats_and_a_slice_moves_only_its_part():
    conversion, each_pass, decision = 1600 + 3200, 4 * 400, 1
    traffic = conversion + 6 * each_pass + decision
    assert Counts.of(HLO) == Counts(1 + 6 * 2 + 1, 1, {"all-reduce": 6}, traffic)


@pytest.mark.parametrize(("temporaries", "verdict"), [(50e9, "fits"), (59e9, "does not fit")])
def test_a_donated_state_counts_once_towards_what_fits(temporaries, verdict):
    plan = types.SimpleNamespace(
        argument_size_in_bytes=9e9,
        output_size_in_bytes=8e9,
        alias_size_in_bytes=8e9,
        temp_size_in_bytes=temporaries,
    )
    text = dry_run.describe_memory(types.SimpleNamespace(memory_analysis=lambda: plan), "Shrink.")
    assert text.startswith(f"{9 + temporaries / 1e9:.1f} GB, which {verdict}")
    assert text.endswith("Shrink.") == (verdict != "fits")


def test_without_the_plug_in_it_lowers_and_says_how_to_get_more(monkeypatch, capsys):
    monkeypatch.setattr(topologies.xb, "_topology_factories", {})
    monkeypatch.setattr(topologies.xb, "_discover_and_register_pjrt_plugins", lambda: None)
    flags = ["--config=quickstart", "--config.model.head=fcn", "--dry_run", "--platform=cuda"]
    assert main(["train", *flags]) == 0
    output = capsys.readouterr().out
    assert "Lowered for: 1 x cuda" in output
    assert "pip install 'jax[cuda]==" in output
    assert "Compiled for" not in output
