"""Each task on other numbers of devices and hosts, and stopped on the way."""

import json
import os
import shutil
import signal

import numpy as np
import pytest

from tests.launch import STEPS, TASKS, Experiment


@pytest.fixture(scope="module", params=TASKS)
def experiment(request, tmp_path_factory):
    """With an unbroken run on one device. The engine is the same for all tasks."""
    if request.param != "semantic" and not os.environ.get("FREQJAX_TEST_SLOW"):
        pytest.skip("set FREQJAX_TEST_SLOW=1 to run the slowest tests too")
    experiment = Experiment(request.param, tmp_path_factory.mktemp(request.param))
    experiment.start("train", "unbroken").finish()
    return experiment


def assert_same_losses(experiment, name):
    ours, expected = (np.array(experiment.logged(run, "loss")) for run in (name, "unbroken"))
    assert ours[:, 0].tolist() == list(range(1, STEPS + 1))
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


def scores(path):
    return {
        key: value
        for key, value in json.loads(path.read_text()).items()
        if isinstance(value, int | float)
    }


def test_a_run_that_is_stopped_and_killed_ends_bit_for_bit_the_same(experiment):
    first = experiment.start("train", "broken").until("M parameters")
    first.popen.send_signal(signal.SIGINT)
    output = first.finish(128 + signal.SIGINT)
    (saved,) = experiment.steps("broken")
    assert f"Saved step {saved}." in output
    second = experiment.start("train", "broken").until(
        lambda: max(experiment.steps("broken")) > saved
    )
    second.popen.kill()
    second.popen.wait()
    assert f"Resuming from step {saved}" in second.output
    experiment.start("train", "broken").finish()
    assert experiment.checksums("broken") == experiment.checksums("unbroken")
    assert experiment.logged("broken", "loss") == experiment.logged("unbroken", "loss")


@pytest.mark.usefixtures("slow")
def test_eight_devices_give_the_same_losses_and_gather_nothing(experiment):
    dump = experiment.root / "dump"
    flags = f"--xla_dump_to={dump} --xla_dump_hlo_as_text --xla_dump_hlo_module_re=jit__step"
    options = "--config.data.val_split=", "--config.model.backbone.remat"
    experiment.start("train", "eight", *options, devices=8, XLA_FLAGS=flags).finish()
    assert_same_losses(experiment, "eight")
    (compiled,) = (path.read_text() for path in dump.glob("*after_optimizations.txt"))
    assert "all-reduce" in compiled
    assert "all-gather" not in compiled


def test_two_hosts_stop_at_one_step_and_one_cpu_goes_on(experiment):
    elsewhere = [f"--config.data.cache_dir={experiment.root / 'another disk'}"]
    first, second = experiment.start_hosts(
        "train", "hosts", "--config.train.fsdp=2", second=elsewhere
    )
    first.until("M parameters")
    second.popen.send_signal(signal.SIGTERM)
    outputs = [host.finish(128 + signal.SIGTERM) for host in (first, second)]
    assert f"Saved step {experiment.steps('hosts')[-1]}." in outputs[0]
    assert "cannot see host 0's copy" in outputs[1]
    assert "Saved step" not in outputs[1]
    experiment.start("train", "hosts").finish()
    assert_same_losses(experiment, "hosts")


@pytest.mark.usefixtures("slow")
def test_scores_depend_on_neither_hosts_nor_devices_nor_batches(experiment):
    """The hosts have eight devices between them, for three to five examples."""
    shutil.copytree(experiment.root / "unbroken", experiment.root / "scored")
    alone = experiment.root / "alone.json"
    experiment.start("eval", "scored", f"--output={alone}").finish()
    for host in experiment.start_hosts("eval", "scored", "--config.eval.batch_size=5", devices=4):
        host.finish()
    assert scores(experiment.root / "scored/scores.json") == pytest.approx(scores(alone), abs=1e-6)
    if experiment.task == "instance":  # An untrained detector's scores are near 0.
        results = [
            json.loads((experiment.root / f"{name}_results.json").read_text())
            for name in ("alone", "scored/scores")
        ]
        np.testing.assert_allclose(
            *([entry["score"] for entry in part] for part in results), atol=1e-5
        )
        assert len(results[0]) > 30
