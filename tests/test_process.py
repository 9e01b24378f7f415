"""The process-wide settings of the commands. Nothing is really changed."""

import ctypes
import glob
import importlib.util
import logging
import platform
import sys
from unittest import mock

import jax
import pytest

from freqjax.cli import process


@pytest.mark.parametrize(
    ("platforms", "has_card", "tuned"),
    [
        ("cpu", True, True),
        ("", False, True),
        ("", True, False),
        ("cuda,cpu", False, False),
    ],
)
def test_malloc_is_tuned_for_the_cpu_though_a_plugin_is_installed(
    monkeypatch, platforms, has_card, tuned
):
    libc = mock.Mock()
    monkeypatch.setenv("JAX_PLATFORMS", platforms)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "unraisablehook", sys.unraisablehook)
        patch.setattr(logging, "getLogger", mock.Mock())
        patch.setattr(importlib.util, "find_spec", lambda name: name == "jax_plugins")
        patch.setattr(glob, "glob", lambda name: [name] * (has_card and name == "/dev/nvidiactl"))
        patch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
        patch.setattr(ctypes, "CDLL", lambda _: libc)
        process.set_up()
    assert libc.mallopt.called == tuned


@pytest.mark.parametrize(
    ("folder", "others"),
    [("/xla", {}), ("gs://bucket/xla", {"jax_persistent_cache_enable_xla_caches": "none"})],
)
def test_xlas_own_caches_stay_out_of_a_bucket(monkeypatch, folder, others):
    settings = {}
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    process.cache_compilations(folder)
    assert settings == {"jax_compilation_cache_dir": folder} | others
