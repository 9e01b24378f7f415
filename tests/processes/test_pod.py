"""Two hosts whose devices alternate in the mesh, as a pod's do. Each runs this file as a script."""

import argparse
import itertools
import json
import os
import signal
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from freqjax import engine, hosts
from freqjax.cli import cluster, process
from freqjax.engine.feed import Feed
from freqjax.errors import Stopped
from freqjax.tasks.batching import run_batched
from tests.launch import Experiment, Process

_BATCHES = 2000  # A validation of 100 seconds, unless it is stopped.


class Numbers:
    """Each example is its own position in the stream."""

    class_names, main_metric = (), "score"

    def __init__(self, interrupted_host=None):
        self.facts, self.interrupted_host, self.scored = {}, interrupted_host, 0

    def init(self, key):
        return {"params": {"w": jax.numpy.ones(())}}

    def load_pretrained(self, variables):
        return variables

    def role(self, path):
        return "head"

    def batches(self, batch_size, start, rows):
        for first in itertools.count(start, batch_size):
            yield first + np.array(rows, np.float32)

    def loss(self, variables, batch, key):
        return {"mean": variables["params"]["w"] * batch.mean()}, {}

    def preview(self, variables, mesh):
        return b""

    def validate(self, variables, mesh):
        if self.interrupted_host == jax.process_index():
            signal.raise_signal(signal.SIGTERM)
        count = 1 if self.interrupted_host is None else _BATCHES * mesh.size
        examples = [([np.zeros(1)], None)] * count
        for _ in hosts.stop_together(run_batched(lambda x: x, examples, mesh, 1)):
            self.scored += 1
            time.sleep(0.05 / mesh.size)
        return {"score": 0.5 + jax.process_index() * time.time()}  # Only host 1 sees it improve.


def cache_in(folder):
    process.cache_compilations(folder)
    return jax.config.jax_compilation_cache_dir


def run_host(root, options):
    cluster.join(options)
    index, seen = jax.process_index(), {}
    (root / f"home{index}").mkdir()
    os.chdir(root / f"home{index}")
    seen["unshared"] = [cache_in("xla"), cache_in(str(root / "xla") if index else "")]
    seen["shared"] = cache_in(str(root / "xla"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    mesh = Mesh(np.array(jax.devices())[[[3, 1], [0, 2]]], ("data", "fsdp"))
    feed = Feed(Numbers(), mesh, 8, 16)
    seen["rows"] = {s.index[0].start: s.data.tolist() for s in feed.take().addressable_shards}
    whole = np.arange(4.0)
    sharded = jax.make_array_from_callback(
        whole.shape, NamedSharding(mesh, PartitionSpec("fsdp")), whole.__getitem__
    )
    local, own_mesh = engine.to_local(sharded, mesh)
    doubled = jax.jit(lambda x: 2 * x)(local)
    seen["local"] = [shard.data.tolist() for shard in doubled.addressable_shards]
    assert own_mesh.devices.ravel().tolist() == jax.local_devices()

    plan = engine.Plan(steps=100, batch_size=8, eval_every=2, ema_decay=0.9, patience=1)
    checkpoints, seen["stops"], seen["called"] = engine.Checkpoints(root / "run"), [], []

    def train(task, callbacks=()):
        optimizer = engine.OptimizerOptions()
        engine.train(task, plan, optimizer, mesh, checkpoints, record={}, callbacks=callbacks)

    for task in (Numbers(interrupted_host=1), Numbers(interrupted_host=0)):
        with pytest.raises(Stopped, match="SIGTERM"):
            train(task)
        seen["stops"].append((checkpoints.steps(), checkpoints.steps("best"), task.scored))
    train(Numbers(), [lambda *_: 1 / 0, lambda step, _: seen["called"].append(step)])
    seen["saved"] = checkpoints.steps()
    (root / f"{index}.json").write_text(json.dumps(seen))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("pod")
    started = [
        Process(["tests/processes/test_pod", root, *flags], root / f"{index}.log", 2, {})
        for index, flags in enumerate(Experiment.cluster_flags())
    ]
    for host in started:
        host.finish(has_traceback=host is started[0])  # A callback fails there.
    return root


def on_each_host(root, key):
    return [json.loads((root / f"{index}.json").read_text())[key] for index in range(2)]


def test_each_device_gets_its_own_rows_of_the_batch(root):
    assert on_each_host(root, "rows") == [
        {"2": [18, 19], "4": [20, 21]},
        {"0": [16, 17], "6": [22, 23]},
    ]


def test_each_device_gets_whole_variables_to_predict_with(root):
    assert on_each_host(root, "local") == [[[0, 2, 4, 6]] * 2] * 2


def test_compiled_programs_are_kept_only_where_every_host_sees_them(root):
    assert on_each_host(root, "unshared") == [[None, None]] * 2
    assert on_each_host(root, "shared") == [str(root / "xla")] * 2
    assert list(root.glob("xla/jit__step*"))
    assert not list(root.rglob("shared-*"))


def test_a_signal_to_one_host_ends_the_validation_on_both_and_a_resume_makes_it_up(root):
    for stops in on_each_host(root, "stops"):
        for latest, best, scored in stops:
            assert (latest, best) == ([2], [])
            assert scored < _BATCHES / 2
    records = map(json.loads, (root / "run/metrics.jsonl").read_text().splitlines())
    assert [record["step"] for record in records if "val/score" in record] == [2, 4]


def test_hosts_stop_early_together_and_only_the_first_calls_back(root):
    assert on_each_host(root, "saved") == [[2, 4]] * 2
    assert on_each_host(root, "called") == [[2, 4], []]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    cluster.add_arguments(parser)
    run_host(Path(sys.argv[1]), parser.parse_args(sys.argv[2:]))
