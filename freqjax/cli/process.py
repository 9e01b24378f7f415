"""Process-wide settings, which a command may change and a library must not."""

import argparse
import ctypes
import importlib.util
import logging
import os
import platform
import sys
import warnings

import tqdm

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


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
    # Images have limits of their own, which are checked.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
    sys.unraisablehook = _unless_a_late_write
    # glibc hands large blocks back to the kernel, so each CPU step would fault its scratch memory
    # in again, page by page. This must come before JAX starts its threads, and so before JAX can
    # say whether there is an accelerator.
    accelerated = any(map(importlib.util.find_spec, ("libtpu", "jax_plugins")))
    if platform.libc_ver()[0] == "glibc" and not accelerated:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flag that `cache_compilations` takes."""
    parser.add_argument(
        "--compilation_cache",
        metavar="DIR",
        help="where compiled programs are kept (default: ~/.cache/freqjax/xla); '' for nowhere",
    )


def cache_compilations(folder: str | None) -> None:
    """Turns on JAX's persistent cache. It holds code, so it is no part of a work directory."""
    import jax

    if folder is None:
        home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", f"{home}/freqjax/xla")
    jax.config.update("jax_compilation_cache_dir", os.path.expanduser(folder) or None)


def leave_cluster(status: int) -> None:
    """Ends a failed host at once. An orderly exit would wait for hosts that wait for this one."""
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
