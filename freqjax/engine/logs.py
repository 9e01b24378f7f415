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
from freqjax.json_text import json_text

_METRICS, _BESIDE_ANOTHER, _BOARD = "metrics.jsonl", "freqjax-metrics.jsonl", "tensorboard"
_UPLOAD_SECONDS = 60


def _own_log(workdir: epath.Path, score_name: str) -> epath.Path:
    """The path of the log: `metrics.jsonl`, unless another program has written to that file."""
    usual, other = workdir / _METRICS, workdir / _BESIDE_ANOTHER
    if other.exists():
        return other
    content, is_own = usual.read_bytes() if usual.exists() else b"", []
    for line in content.splitlines():
        with contextlib.suppress(ValueError):  # A kill or a power cut may garble a line of ours.
            record = json.loads(line)
            keys = record.keys() if isinstance(record, dict) else set()
            is_own.append("step" in keys and ("input_wait" in keys or score_name in keys))
    is_blank = not content.strip(b"\0 \r\n")
    return usual if is_blank or (is_own and all(is_own)) else other


class Logs:
    """Appends to `metrics.jsonl` and `tensorboard/`.

    Another program's `metrics.jsonl` is left alone, and `freqjax-metrics.jsonl` is used instead.
    A bucket's objects cannot grow, so there the logs are kept locally and uploaded now and then.

    Attributes:
        last: The newest record that an earlier run left.
    """

    def __init__(self, workdir: epath.Path, start: int, score_name: str) -> None:
        """Drops the records after step `start`, which the run is about to repeat.

        `score_name` is a key that each of this task's validation records has.
        """
        self._workdir, self._uploaded = workdir, time.monotonic()
        self._staging = tempfile.TemporaryDirectory() if paths.is_bucket(workdir) else None
        self._folder = Path(self._staging.name if self._staging else workdir)
        self.last: dict[str, float] = {}
        with self._writing():
            (self._folder / _BOARD).mkdir(parents=True, exist_ok=True)
            log = _own_log(workdir, score_name)
            if not start and log.exists() and log.stat().length:  # Its checkpoints may be lost.
                paths.copy_file(log, workdir / f"{log.stem}-earlier-{uuid.uuid4().hex[:8]}.jsonl")
            if self._staging and log.exists():
                paths.copy_file(log, self._folder / log.name)
            self._file = (self._folder / log.name).open("a+b", buffering=0)
            self._rewind(start)
            # SummaryWriter's thread would die of a full disk, and leave the run waiting on it.
            prefix = str(self._folder / _BOARD / "events")
            self._board = EventsWriter(prefix, f".{uuid.uuid4().hex[:8]}")
            purge = SessionLog(status=SessionLog.START)
            self._board.write_event(Event(wall_time=time.time(), step=start + 1, session_log=purge))

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        """Records one step."""
        with self._writing():
            line = json_text({"step": step, **scalars}).encode()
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
