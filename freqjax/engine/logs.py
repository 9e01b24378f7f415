"""A run's scalars, as JSON lines and for TensorBoard."""

import json
from collections.abc import Mapping
from pathlib import Path

import tensorboardX


class Logs:
    """Appends to `metrics.jsonl` and `tensorboard/`.

    Attributes:
        last: The newest record that an earlier run left.
    """

    def __init__(self, workdir: Path, start: int) -> None:
        """Drops the records after step `start`, which the run is about to repeat."""
        self._file = (workdir / "metrics.jsonl").open("a+b", buffering=0)
        self._file.seek(0)
        self.last: dict[str, float] = {}
        kept = 0
        for line in self._file.read().split(b"\n")[:-1]:  # The rest is a line cut short.
            record = json.loads(line)
            if record["step"] > start:
                break
            self.last, kept = record, kept + len(line) + 1
        self._file.truncate(kept)
        self._board = tensorboardX.SummaryWriter(str(workdir / "tensorboard"), purge_step=start + 1)

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        """Records one step."""
        self._file.write(json.dumps({"step": step, **scalars}).encode() + b"\n")
        for name, value in scalars.items():
            self._board.add_scalar(name, value, step)
        self._board.flush()

    def close(self) -> None:
        """Closes both logs."""
        self._file.close()
        self._board.close()
