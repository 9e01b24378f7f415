"""A run's scalars, as JSON lines and for TensorBoard."""

import contextlib
import json
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from etils import epath
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from freqjax import paths
from freqjax.errors import InputError

_METRICS, _BOARD = "metrics.jsonl", "tensorboard"
_UPLOAD_SECONDS = 60


class Logs:
    """Appends to `metrics.jsonl` and `tensorboard/`.

    A bucket's objects cannot grow, so there the logs are kept locally and uploaded now and then.

    Attributes:
        last: The newest record that an earlier run left.
    """

    def __init__(self, workdir: epath.Path, start: int) -> None:
        """Drops the records after step `start`, which the run is about to repeat."""
        self._workdir, self._uploaded = workdir, time.monotonic()
        self._staging = tempfile.TemporaryDirectory() if paths.is_bucket(workdir) else None
        self._folder = Path(self._staging.name if self._staging else workdir)
        self.last: dict[str, float] = {}
        with self._writing():
            (self._folder / _BOARD).mkdir(parents=True, exist_ok=True)
            if self._staging and (workdir / _METRICS).exists():
                paths.copy_file(workdir / _METRICS, self._folder / _METRICS)
            self._file = (self._folder / _METRICS).open("a+b", buffering=0)
            self._rewind(start)
            # SummaryWriter's thread would die of a full disk, and leave the run waiting on it.
            prefix = str(self._folder / _BOARD / "events")
            self._board = EventsWriter(prefix, f".{uuid.uuid4().hex[:8]}")
            purge = SessionLog(status=SessionLog.START)
            self._board.write_event(Event(wall_time=time.time(), step=start + 1, session_log=purge))

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        """Records one step."""
        with self._writing():
            line = json.dumps({"step": step, **scalars}).encode() + b"\n"
            while line:  # A write is cut short before it fails.
                line = line[self._file.write(line) :]
            for name, value in scalars.items():
                event = Event(wall_time=time.time(), step=step, summary=summary.scalar(name, value))
                self._board.write_event(event)
            self._board.flush()
        if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
            self.upload()

    def write_picture(self, step: int, name: str, png: bytes) -> None:
        """Adds a picture to TensorBoard."""
        value = Summary.Value(tag=name, image=Summary.Image(encoded_image_string=png))
        with self._writing():
            self._board.write_event(
                Event(wall_time=time.time(), step=step, summary=Summary(value=[value]))
            )

    def upload(self) -> None:
        """Brings a bucket's copies up to date."""
        self._uploaded = time.monotonic()
        if self._staging:
            with self._writing():
                for file in filter(Path.is_file, self._folder.rglob("*")):
                    paths.copy_file(file, self._workdir / file.relative_to(self._folder))

    def close(self) -> None:
        """Closes both logs."""
        with self._writing():
            self._file.close()
            self._board.close()
        self.upload()
        if self._staging:
            self._staging.cleanup()

    def _rewind(self, start: int) -> None:
        self._file.seek(0)
        kept = 0
        for line in self._file.read().split(b"\n")[:-1]:  # The rest is a line cut short.
            with contextlib.suppress(ValueError):  # As a power cut may leave one.
                record = json.loads(line)
                if record["step"] > start:
                    break
                self.last = record
            kept += len(line) + 1
        self._file.truncate(kept)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write the logs in {self._workdir}: {error}\nThe checkpoints are intact. "
                "Free some space or mend the permissions, and run the same command again."
            ) from error
