"""Process-wide settings, which a command may change and a library must not."""

import argparse
import contextlib
import ctypes
import glob
import importlib.util
import logging
import os
import platform
import sys
import uuid
import warnings
from pathlib import Path

import tqdm

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
# What the drivers of NVIDIA (also under WSL), AMD and TPUs (up to v4, and later) make.
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd", "/dev/accel[0-9]*", "/dev/vfio/[0-9]*")

_log = logging.getLogger(__name__)


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.tqdm.write(self.format(record))
        sys.stdout.flush()


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info and "Traceback" not in record.getMessage()


def _unless_a_late_write(unraisable: "sys.UnraisableHookArgs") -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def set_up() -> None:
    """Sends freqjax's messages to standard output, and tunes malloc for work on the CPU."""
    logger = logging.getLogger("freqjax")
    logger.handlers, logger.propagate = [_AboveTheBar()], False
    logger.setLevel(logging.INFO)
    # When a save fails, each of Orbax's threads and pending writes prints a traceback. The failure
    # itself reaches the loop, which reports it once.
    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(_has_no_traceback)
    # NumPy only multiplies small matrices here. Its BLAS threads would spin while they wait, and
    # take the cores from XLA. This must come before NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Images have limits of their own, which are checked.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
    sys.unraisablehook = _unless_a_late_write
    # glibc hands large blocks back to the kernel, so each CPU step would fault its scratch memory
    # in again, page by page. This must come before JAX starts its threads, and so before JAX can
    # say whether there is an accelerator.
    if platform.libc_ver()[0] == "glibc" and not _expects_accelerator():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)


def _expects_accelerator() -> bool:
    if platforms := os.environ.get("JAX_PLATFORMS"):
        return platforms.split(",")[0] != "cpu"
    has_plugin = any(map(importlib.util.find_spec, ("libtpu", "jax_plugins")))
    return has_plugin and any(map(glob.glob, _DEVICE_FILES))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flag that `cache_compilations` takes."""
    parser.add_argument(
        "--compilation_cache",
        metavar="DIR",
        help="where compiled programs are kept (default: ~/.cache/freqjax/xla); '' for nowhere",
    )


def cache_compilations(folder: str | None) -> None:
    """Turns on JAX's persistent cache. It holds code, so it is no part of a work directory.

    Every host of a run calls it, once they have joined.
    """
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    from freqjax import paths

    if folder is None:
        home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", f"{home}/freqjax/xla")
    folder = os.path.expanduser(folder)
    if jax.distributed.is_initialized():
        jax.config.update("jax_compilation_cache_dir", None)  # Asking the other hosts compiles too.
        folder = folder if _all_hosts_see(folder) else ""
        compilation_cache.reset_cache()  # Or JAX would remember that there is none.
    if paths.is_bucket(folder):
        folder = str(paths.resolve("--compilation_cache", folder))
        # XLA would keep its GPU autotuning results in there too, but can write only to a disk.
        jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
    jax.config.update("jax_compilation_cache_dir", folder or None)


def _all_hosts_see(folder: str) -> bool:
    """Only host 0 writes the cache, so on a disk of its own it alone would skip compiling.

    GPU hosts divide the autotuning between them, and the others would wait for its part.
    """
    from freqjax import hosts, paths

    folders, tokens = zip(*hosts.gather((folder, uuid.uuid4().hex)), strict=True)
    is_shared = len(set(folders)) == 1
    if is_shared and folder and not paths.is_bucket(folder):
        marker = Path(folder, f"shared-{tokens[0]}")
        if hosts.is_first():
            with contextlib.suppress(OSError):
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
        hosts.gather(None)  # The others look once it is there.
        is_shared = all(hosts.gather(os.path.exists(marker)))
        if hosts.is_first():
            with contextlib.suppress(OSError):
                marker.unlink()
    if folder and not is_shared:
        _log.info(
            "Compiled programs are not kept, because the hosts do not share %s. Give them all one "
            "--compilation_cache, on a shared file system or in a bucket.",
            folder,
        )
    return is_shared


def leave_cluster(status: int) -> None:
    """Ends a failed host at once. An orderly exit would wait for hosts that wait for this one."""
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
