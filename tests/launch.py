"""Runs the commands as real processes, one or several on loopback."""

import dataclasses
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from freqjax import engine
from tests import coco, folders, pairs
from tests.compiler import QUICK_COMPILER

ROOT = Path(__file__).parents[1]
STEPS = 12
_PATIENCE = 400  # Seconds after which a process counts as hung.
_OPTIONS = {
    "semantic": (folders, {"loss.dice": 1}),
    "instance": (coco, {"augment.crop_size": "64,64", "eval.score_threshold": 0}),
    "correspondence": (pairs, {}),
}
TASKS = list(_OPTIONS)
OPTIMISED = {"XLA_FLAGS": "--xla_backend_optimization_level=1"}  # For runs of many steps.


class Process:
    """A command whose output goes to a file."""

    def __init__(self, arguments, log, devices, environment, prefix=()):
        # Tiny models spend their time in the compiler, so it is told not to optimise.
        flags = f"{QUICK_COMPILER} " + environment.pop("XLA_FLAGS", "")
        settings = {
            "PYTHONPATH": ROOT,
            "JAX_NUM_CPU_DEVICES": devices,
            "JAX_PLATFORMS": "cpu",
            "XLA_FLAGS": flags,
        }
        self._log = log
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                [*prefix, sys.executable, ROOT / f"{arguments[0]}.py", *arguments[1:]],
                env=os.environ
                | {key: str(value) for key, value in (settings | environment).items()},
                stdout=file,
                stderr=subprocess.STDOUT,
            )

    def __del__(self):
        self.popen.kill()

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition):
        """Returns once `condition` holds, or a text appears in the output."""
        holds = (lambda: condition in self.output) if isinstance(condition, str) else condition
        deadline = time.monotonic() + _PATIENCE
        while not holds():
            assert (self.popen.poll() is None and time.monotonic() < deadline) or holds(), (
                self.output
            )
            time.sleep(0.002)
        return self

    def finish(self, status=0, *, has_traceback=False):
        assert self.popen.wait(_PATIENCE) == status, self.output
        assert ("Traceback" in self.output) == has_traceback, self.output
        return self.output


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclasses.dataclass
class Experiment:
    """A task's tiny model and data, with runs side by side under `root`."""

    task: str
    root: Path
    launched: int = 0

    def __post_init__(self):
        helper, options = _OPTIONS[self.task]
        self.options = (
            helper.TINY | options | {"data.path": helper.write_folder(self.root / "data")}
        )
        self.options |= {
            "train.steps": STEPS,
            "train.batch_size": 8,
            "train.log_every": 1,
            "train.checkpoint_every": 3,
        }
        self.options |= {"optimizer.name": "sgd", "optimizer.learning_rate": 1e-4}
        (self.root / "config.py").write_text(f"def get_config(): return {{'task': '{self.task}'}}")

    def start(self, command, name, *flags, devices=1, prefix=(), **environment):
        arguments = [
            command,
            f"--workdir={self.root / name}",
            f"--compilation_cache={self.root / 'xla'}",
        ]
        if command == "train":
            arguments += [
                f"--config={self.root / 'config.py'}",
                *(f"--config.{k}={v}" for k, v in self.options.items()),
            ]
        self.launched += 1
        return Process(
            [*arguments, *flags], self.root / f"{self.launched}.log", devices, environment, prefix
        )

    @staticmethod
    def cluster_flags():
        shared = [f"--coordinator=127.0.0.1:{free_port()}", "--num_processes=2"]
        return [[*shared, f"--process_id={n}"] for n in range(2)]

    def start_hosts(self, command, name, *flags, second=(), devices=2):
        """Two processes. `second` has further flags for host 1."""
        return [
            self.start(command, name, *flags, *cluster, *extra, devices=devices)
            for cluster, extra in zip(self.cluster_flags(), [(), second], strict=True)
        ]

    def logged(self, name, key):
        records = map(json.loads, (self.root / name / "metrics.jsonl").read_text().splitlines())
        return [(record["step"], record[key]) for record in records if key in record]

    def steps(self, name):
        return engine.Checkpoints(self.root / name).steps()

    def checksums(self, name):
        """Of every bit of the last weights, statistics and optimiser state."""
        return engine.Checkpoints(self.root / name).read_info("latest", STEPS).checksums
