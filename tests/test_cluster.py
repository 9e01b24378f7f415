"""Where the cluster comes from. Nothing is contacted: the runtime's start is replaced."""

import argparse
import os

import jax
import pytest

from freqjax.cli import cluster


@pytest.fixture
def join(monkeypatch):
    """Gives the arguments that the distributed runtime would be started with, or None."""
    started = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **settings: started.append(settings))
    monkeypatch.setattr(jax.config, "update", lambda *_: None)

    def join(*flags, **environment):
        monkeypatch.setattr(os, "environ", environment)
        parser = argparse.ArgumentParser()
        cluster.add_arguments(parser)
        cluster.join(parser.parse_args(flags))
        return started.pop() if started else None

    return join


def test_a_plain_machine_starts_no_runtime(join):
    assert join() is None
    assert join(SLURM_NTASKS="8", SLURM_JOB_ID="1") is None  # A batch script, outside srun.
    assert join(TPU_ML_PLATFORM="JAX", TPU_SKIP_MDS_QUERY="1") is None
    assert join("--num_processes=1", SLURM_STEP_NUM_TASKS="8", TPU_ML_PLATFORM="JAX") is None


def test_slurm_and_tpu_hosts_are_left_to_jax_to_find(join):
    assert join(SLURM_STEP_NUM_TASKS="8") == {"cluster_detection_method": "slurm"}
    assert join(TPU_ML_PLATFORM="JAX") == {"cluster_detection_method": None}


def test_flags_come_first_and_turn_detection_off(join):
    settings = join(
        "--coordinator=127.0.0.1:9", "--num_processes=2", "--process_id=1", SLURM_STEP_NUM_TASKS="8"
    )
    assert (settings["cluster_detection_method"], settings["coordinator_bind_address"]) == (
        "deactivate",
        "127.0.0.1:9",
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--process_id=1",
        "--coordinator=a:1 --num_processes=2 --process_id=2",
        "--coordinator=a --num_processes=2 --process_id=0",
    ],
)
def test_incomplete_flags_are_refused(join, flags):
    with pytest.raises(ValueError, match="Give all of --coordinator=HOST:PORT"):
        join(*flags.split())
