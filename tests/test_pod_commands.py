"""The commands in docs/pods.md are parsed, and none is run."""

import math
import re
import shlex
import subprocess
import tomllib

import pytest

from freqjax import cli, engine
from freqjax.cli import process, train
from freqjax.config import read_config
from freqjax.config.training import make_plan
from tests.launch import ROOT

PAGE = (ROOT / "docs/pods.md").read_text()
SECTIONS = {part.partition("\n")[0]: part for part in PAGE.split("\n## ")}


def scripts(text):
    """Each block, or in its place what it sends to the VMs."""
    for block in re.findall(r"```sh\n(.*?)```", text, re.S):
        yield from re.findall(r'--command="(.*?)"', block, re.S) or [block]


def trainings(text):
    for script in scripts(text):
        for arguments in re.findall(r"train\.py ([^<\n]*)", script.replace("\\\n", "")):
            yield shlex.split(arguments)


def number(pattern, text):
    return int(re.search(pattern, text)[1])


@pytest.fixture
def parse(monkeypatch):
    given = []
    monkeypatch.setattr(process, "set_up", lambda: None)
    monkeypatch.setattr(train, "run", lambda *parsed: given.append(parsed))

    def parse(arguments):
        assert cli.main(["train", *arguments]) == 0
        options, overrides = given.pop()
        return options, read_config(options.config, overrides)

    return parse


def test_bash_accepts_every_script():
    for script in {*re.findall(r"```sh\n(.*?)```", PAGE, re.S), *scripts(PAGE)}:
        result = subprocess.run(["bash", "-n"], input=script, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, ""), script


def test_every_flag_and_config_key_exists(parse):
    assert len([parse(arguments) for arguments in trainings(PAGE)]) >= 3


@pytest.mark.parametrize(
    ("section", "factors", "shared"),
    [
        ("A TPU slice", [r"--accelerator-type=v5litepod-(\d+)"], "gs://"),
        ("SLURM", [r"--nodes=(\d+)", r"--gpus-per-node=(\d+)"], "/shared/"),
    ],
)
def test_a_launch_fits_its_devices_and_shares_what_it_writes(parse, section, factors, shared):
    (arguments,) = trainings(SECTIONS[section])
    options, config = parse(arguments)
    devices = math.prod(number(factor, SECTIONS[section]) for factor in factors)
    plan = make_plan(config, engine.abstract_mesh(devices, config.train.fsdp))
    assert plan.batch_size % devices == 0
    for folder in (options.workdir, options.compilation_cache, config.data.cache_dir):
        assert folder.startswith(shared)


def test_the_launches_ask_for_what_a_run_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    tpu, slurm = SECTIONS["A TPU slice"], "".join(scripts(SECTIONS["SLURM"]))
    assert number(r"--python=3\.(\d+)", tpu) >= number(r"3\.(\d+)", project["requires-python"])
    assert set(re.findall(r"install .*\[(\w+)\]", PAGE)) <= set(project["optional-dependencies"])
    assert "--autocheckpoint-enabled" in "".join(scripts(tpu))
    assert number(r"#SBATCH .*--cpus-per-task=(\d+)", slurm) > 1
