"""Hosts that share a mock bucket and no disk."""

import json
import re
import shutil

import pytest

from tests import bucket
from tests.launch import STEPS, Experiment

RUN = (
    "--workdir=gs://bucket/run",
    "--config.data.cache_dir=gs://bucket/cache",
    "--compilation_cache=gs://bucket/xla",
)


@pytest.mark.usefixtures("slow")
def test_a_run_in_a_bucket_is_locked_resumed_after_a_kill_and_scored(tmp_path):
    experiment = Experiment("semantic", tmp_path)
    with bucket.serve(tmp_path) as (objects, environment):

        def saved():
            found = (
                re.fullmatch(r"run/checkpoints/latest/(\d+)/commit_success.txt", n)
                for n in list(objects)
            )
            return sorted(int(match[1]) for match in found if match)

        def start(command, *flags, disk, devices=1):
            return experiment.start(
                command,
                "",
                *RUN,
                *flags,
                devices=devices,
                TFDS_DATA_DIR=tmp_path / disk,
                JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.2,
                **environment,
            )

        cluster = experiment.cluster_flags()
        endless = "--config.train.steps=100000", "--config.train.fsdp=2"
        own_data = [
            f"--config.data.path={shutil.copytree(tmp_path / 'data', tmp_path / f'data{n}')}"
            for n in range(2)
        ]
        hosts = [
            start("train", *endless, *cluster[n], own_data[n], disk=f"disk{n}") for n in range(2)
        ]
        hosts[0].until(lambda: len(saved()) > 1)
        assert "Preparing" in hosts[0].output
        assert any(name.startswith("xla/jit__step") for name in list(objects))
        assert "cannot see" not in hosts[1].output
        assert list((tmp_path / "disk1").rglob("*.array_record*"))
        assert "Another run is training" in start("train", disk="disk0").finish(1)
        for host in hosts:
            host.popen.kill()
            host.popen.wait()

        newest = saved()[-1]
        damaged = f"run/checkpoints/latest/{newest}/info/metadata"
        objects[damaged] = objects[damaged][0], b"{"
        end = f"--config.train.steps={newest + STEPS}"
        output = start("train", end, disk="disk2").finish()
        assert f"Resuming from step {newest - 3}" in output
        assert "Preparing" not in output
        assert saved() == [newest + STEPS - 3, newest + STEPS]
        assert "run/lock" not in objects
        assert sum(name.endswith("/contents.json") for name in objects) == 2  # One for each split.
        records = [json.loads(line) for line in objects["run/metrics.jsonl"][1].splitlines()]
        assert [r["step"] for r in records if "loss" in r] == list(range(1, newest + STEPS + 1))

        start("eval", "--picture=gs://bucket/picture.png", disk="disk2").finish()
        assert json.loads(objects["run/scores.json"][1])["miou"] == records[-1]["val/miou"]
        assert objects["picture.png"][1].startswith(b"\x89PNG")
