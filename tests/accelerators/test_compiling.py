"""Dry runs through XLA's GPU compiler, each in a process with no XLA flag."""

import importlib.util
import os
import re
import subprocess
import sys

import jax
import pytest

from freqjax.config import read_config, shipped_configs
from freqjax.config.reading import with_choices
from tests.launch import ROOT

HAS_PLUG_IN = importlib.util.find_spec("jax_plugins") is not None
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not HAS_PLUG_IN, reason="needs JAX's CUDA plug-in, but no GPU"),
]

# The most launches, loops that make the host wait, and gigabytes of traffic on the newest jax.
FLAGSHIPS = {
    "freqfusion_fpn_r50_ade20k": (2200, 0, 9.7),
    "dct_mask_r50_coco": (1000, 3, 21),
    "fcn_plus_r50_ade20k": (1769, 0, 14.5),
    "anc_r101_pf_pascal": (600, 0, 5.8),
}
OUR_OWN = ("semantic", "instance", "voc_fcn_plus")


def dry_run(name, *flags, devices=8):
    """At two examples for each device. Returns the printed values by their names."""
    scale = 2 * devices / with_choices(read_config(name), "cuda", devices).train.batch_size
    flags = [f"--config={name}", f"--devices={devices}", f"--config.train.scale={scale}", *flags]
    result = subprocess.run(
        [sys.executable, ROOT / "train.py", "--dry_run", "--platform=cuda", *flags],
        env=os.environ | {"XLA_FLAGS": "", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    print(result.stdout)
    lines = dict(re.findall(r"(.*?): (.*)", result.stdout))
    assert lines["Compiled for"].startswith(f"{devices} x H100")
    for key in ("Peak memory for each device", "Peak memory to predict one example"):
        assert 0 <= number(lines[key]) < 12  # What JAX reserves of a 16 GB card.
        assert "fits" in lines[key]
    return lines


def number(text):
    return float(text.split()[0])


@pytest.mark.parametrize("name", FLAGSHIPS)
def test_a_flagship_compiles_within_its_budget_and_gathers_nothing(name):
    lines, (launches, loops, traffic) = dry_run(name), FLAGSHIPS[name]
    assert re.fullmatch(r"\d+ all-reduce", lines["Collectives"])
    assert number(lines["Loops that make the host wait"]) <= loops
    if jax.__version_info__ >= (0, 12):
        assert number(lines["Kernel launches"]) <= launches
        assert number(lines["Memory traffic"]) <= traffic


@pytest.mark.parametrize("name", OUR_OWN)
def test_our_own_recipe_compiles_and_gathers_nothing(name):
    assert re.fullmatch(r"\d+ all-reduce", dry_run(name)["Collectives"])


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("name", FLAGSHIPS)
def test_a_flagship_compiles_with_fsdp(name):
    """Moving activations between devices, in place of parameters, would add far more traffic."""
    lines = dry_run(name, "--config.train.fsdp=8")
    assert "all-gather" in lines["Collectives"]
    assert "all-to-all" not in lines["Collectives"]
    assert number(lines["Memory traffic"]) < 1.1 * FLAGSHIPS[name][2]


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("name", FLAGSHIPS)
def test_a_flagship_compiles_in_float32_on_one_device(name):
    assert dry_run(name, "--config.model.dtype=float32", devices=1)["Collectives"] == "none"


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("name", sorted(shipped_configs().keys() - {*FLAGSHIPS, *OUR_OWN}))
def test_every_other_config_compiles_and_gathers_nothing(name):
    assert re.fullmatch(r"\d+ all-reduce", dry_run(name)["Collectives"])
