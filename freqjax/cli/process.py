"""Process-wide settings, which a command may change and a library must not."""

import ctypes
import importlib.util
import logging
import platform
import sys

import tqdm

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.tqdm.write(self.format(record))
        sys.stdout.flush()


def set_up() -> None:
    """Sends freqjax's messages to standard output, and tunes malloc for work on the CPU."""
    logger = logging.getLogger("freqjax")
    logger.handlers, logger.propagate = [_AboveTheBar()], False
    logger.setLevel(logging.INFO)
    # glibc hands large blocks back to the kernel, so each CPU step would fault its scratch memory
    # in again, page by page. This must come before JAX starts its threads, and so before JAX can
    # say whether there is an accelerator.
    accelerated = any(map(importlib.util.find_spec, ("libtpu", "jax_plugins")))
    if platform.libc_ver()[0] == "glibc" and not accelerated:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)
