"""Keeps two live runs out of one work directory. A killed run does not block the next."""

import contextlib
import fcntl
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from etils import epath

from freqjax import hosts, paths
from freqjax.errors import InputError

BEAT_SECONDS = 5.0
_MISSED_BEATS = 4


@contextlib.contextmanager
def exclusive(workdir: epath.Path) -> Iterator[Callable[[], None]]:
    """Holds the directory for this run's hosts, all of which must see it.

    Yields:
        A check to make before each write, which raises if another run has taken over.
    """
    path, take = workdir / "lock", _lease if paths.is_bucket(workdir) else _flock
    with contextlib.ExitStack() as stack:
        token = hosts.gather(uuid.uuid4().hex)[0]
        hosts.by_first(lambda: stack.enter_context(take(path, token)))

        def check(problem: str) -> None:
            if _read(path).partition(" ")[0] != token:
                raise InputError(problem)

        unseen = f"{workdir} is not the folder that host 0 sees. Use a shared file system or gs://."
        hosts.together(lambda: check(unseen))
        yield lambda: hosts.by_first(lambda: check(f"Another run has taken over {workdir}."))


def _read(path: epath.Path) -> str:
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def _check_own(path: epath.Path, content: str) -> None:
    if not re.fullmatch(r"[\0]*|[0-9a-f]{32}( [\d.]+)?", content):
        raise InputError(f"{path} is another program's file. Remove it, or use a new --workdir.")


def _in_use(path: epath.Path) -> InputError:
    return InputError(f"Another run is training in {path.parent}. Stop it, or use a new --workdir.")


@contextlib.contextmanager
def _flock(path: epath.Path, token: str) -> Iterator[None]:
    """The kernel releases this lock when its process ends, however that happens."""
    is_new = not path.parent.exists()
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(path) from None
        _check_own(path, file.read(100).decode(errors="replace"))
        file.seek(0)
        file.write(token.encode())
        file.truncate()
        os.fsync(file.fileno())
        try:
            yield
        finally:
            if os.listdir(path.parent) == [path.name]:  # The run never began.
                os.unlink(path)
                if is_new:
                    os.rmdir(path.parent)


@contextlib.contextmanager
def _lease(path: epath.Path, token: str) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps rewriting an object. If that stops, it is free."""
    if earlier := _read(path):
        _check_own(path, earlier)
        time.sleep(_MISSED_BEATS * BEAT_SECONDS)
        if _read(path) not in (earlier, ""):
            raise _in_use(path)
    path.write_text(token)
    time.sleep(BEAT_SECONDS / 2)  # If two runs start at once, the one that wrote last wins.
    if _read(path) != token:
        raise _in_use(path)
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with contextlib.suppress(Exception):  # A request that fails is made again.
                if not _read(path).startswith(token):
                    return
                path.write_text(f"{token} {time.time()}")

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
        if _read(path).startswith(token):
            path.unlink()
