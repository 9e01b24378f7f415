"""Kills, full disks, rivals and hosts that disagree. The engine is the same for every task."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from tests.launch import STEPS, Experiment, free_port


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    experiment = Experiment("semantic", tmp_path_factory.mktemp("faults"))
    experiment.options["train.checkpoint_every"] = 1
    experiment.start("train", "unbroken").finish()
    return experiment


@pytest.mark.usefixtures("slow")
def test_kills_at_random_moments_leave_a_run_that_ends_the_same(experiment):
    """FREQJAX_TEST_KILLS sets how many. They fall in preparing data, and in or between saves."""
    rng, workdir, cache = random.Random(0), experiment.root / "killed", experiment.root / "fresh"

    def check():
        experiment.start("train", "killed", f"--config.data.cache_dir={cache}").finish()
        assert experiment.checksums("killed") == experiment.checksums("unbroken")
        for key in ("loss", "val/miou"):
            assert experiment.logged("killed", key) == experiment.logged("unbroken", key)
        assert not [*workdir.rglob("*tmp*"), *cache.rglob("incomplete*")]
        shutil.rmtree(workdir)

    for number in range(int(os.environ.get("FREQJAX_TEST_KILLS", "3"))):
        if STEPS in experiment.steps("killed"):
            check()
        if number % 4 == 0:
            shutil.rmtree(cache, ignore_errors=True)
        run = experiment.start("train", "killed", f"--config.data.cache_dir={cache}")
        if number % 4 == 0:
            run.until(lambda: any(cache.glob("*/*/*/*")))
            time.sleep(rng.uniform(0, 0.03))
        else:
            run.until("step ")
            run.until(lambda: any(workdir.glob("checkpoints/latest/*tmp*")))
            time.sleep(rng.uniform(0, 1))
        run.popen.kill()
        run.popen.wait()
    check()


@pytest.mark.usefixtures("slow")
def test_a_live_run_keeps_rivals_out_and_lets_eval_read(experiment):
    endless = "--config.train.steps=100000", "--config.train.eval_every=0"
    run = experiment.start("train", "live", *endless).until(lambda: experiment.steps("live"))
    assert "Another run is training" in experiment.start("train", "live", *endless).finish(1)
    assert "mIoU" in experiment.start("eval", "live").finish()
    run.popen.send_signal(signal.SIGTERM)
    output = run.finish(128 + signal.SIGTERM)
    assert f"Saved step {experiment.logged('live', 'loss')[-1][0]}." in output


@pytest.mark.usefixtures("slow")
def test_a_full_disk_gives_a_message_and_leaves_a_checkpoint_to_resume(experiment):
    small, kept = experiment.root / "small", experiment.root / "full"
    small.mkdir()
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", small]).returncode
    ):
        pytest.skip("a small disk needs unshare and user namespaces")
    newest = experiment.root / f"unbroken/checkpoints/latest/{STEPS}"
    size = sum(
        -(-path.stat().st_size // 4096) * 4096 for path in newest.rglob("*") if path.is_file()
    )
    script = f'mount -t tmpfs -o size={int(2.6 * size)} none "$1"; from=$1 to=$2; shift 2; '
    script += '"$@"; status=$?; cp -r "$from" "$to"; exit $status'
    prefix = ["unshare", "-rm", "sh", "-c", script, "sh", small, kept]
    output = experiment.start("train", "small", prefix=prefix).finish(1)
    assert "No space left on device" in output
    assert "intact" in output
    assert "Resuming from step 2" in experiment.start("train", "full").finish()
    assert experiment.checksums("full") == experiment.checksums("unbroken")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--workdir={root}/unshared", "not the folder that host 0 sees"),
        ("--config.data.path={root}/nowhere", "nowhere does not exist"),
        ("--config.seed=1", "differ in their configs"),
    ],
)
def test_one_hosts_mistake_ends_both_with_its_message(experiment, flag, message):
    for host in experiment.start_hosts(
        "train", "mistaken", second=[flag.format(root=experiment.root)]
    ):
        assert message in host.finish(1)


@pytest.mark.usefixtures("slow")
def test_hosts_under_slurm_resume_a_lone_run_and_validate_together(experiment):
    shutil.copytree(experiment.root / "unbroken", experiment.root / "slurm")
    port = free_port()
    job = {
        "SLURM_JOB_ID": 1,
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": 2,
        "SLURM_STEP_NUM_TASKS": 2,
    }
    job |= {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    endless = "--config.train.steps=100000", "--config.train.eval_every=2"
    first, second = (
        experiment.start("train", "slurm", *endless, SLURM_PROCID=n, SLURM_LOCALID=n, **job)
        for n in range(2)
    )
    first.until(f"Step {STEPS + 4}: validation")
    assert f"Resuming from step {STEPS}" in first.output
    assert "on 2 x cpu" in first.output
    for host in (first, second):  # As scancel does.
        host.popen.send_signal(signal.SIGTERM)
    for host in (first, second):
        host.finish(128 + signal.SIGTERM)
    assert experiment.steps("slurm")[-1] > STEPS + 4
