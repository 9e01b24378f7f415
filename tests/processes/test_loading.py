"""Two hosts load weights without sending them to each other. Each runs this file as a script."""

import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from jax.experimental import multihost_utils

from freqjax import engine, runs
from freqjax.engine.step import Trainer
from tests.launch import ROOT, Process, free_port

MATRIX = np.arange(2**16, dtype="f").reshape(256, 256)


class Pretrained:
    def init(self, key):
        return {"params": {"loaded": np.zeros_like(MATRIX), "fresh": np.ones_like(MATRIX)}}

    def load_pretrained(self, variables):
        return {"params": variables["params"] | {"loaded": MATRIX}}


def run_host(port, index, folder):
    address, sizes, gather = f"127.0.0.1:{port}", [], multihost_utils.process_allgather
    jax.distributed.initialize(
        address, 2, index, cluster_detection_method="deactivate", coordinator_bind_address=address
    )

    def measured(array, **options):
        sizes.append(np.asarray(array).nbytes)
        return gather(array, **options)

    multihost_utils.process_allgather = measured
    for fsdp in (1, 4):
        state = Trainer(
            Pretrained(), engine.Plan(), optax.sgd(1), engine.make_mesh(fsdp)
        ).initial_state(Pretrained().load_pretrained)
        for shard in state.variables["params"]["loaded"].addressable_shards:
            np.testing.assert_array_equal(shard.data, MATRIX[shard.index])
    runs.open_run(folder / "0")
    assert max(sizes) <= 1024, sizes
    with pytest.raises(ValueError, match="Hosts 0 and 1 differ in their copies"):
        runs.open_run(folder / str(index))


def test_hosts_compare_their_weights_without_gathering_them(tmp_path):
    for index in "01":
        shutil.copytree(ROOT / "tests/checkpoints/format_1/export", tmp_path / index)
    content = bytearray((tmp_path / "1/model.safetensors").read_bytes())
    content[-4] ^= 1
    (tmp_path / "1/model.safetensors").write_bytes(content)
    script, port = "tests/processes/test_loading", str(free_port())
    for host in [Process([script, port, n, tmp_path], tmp_path / f"{n}.log", 2, {}) for n in "01"]:
        host.finish()


if __name__ == "__main__":
    run_host(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
