import logging

import jax
import pytest


@pytest.fixture(autouse=True)
def _cache_every_program():
    """These tests compile the same few small steps many times."""
    option = "jax_persistent_cache_min_compile_time_secs"
    before = getattr(jax.config, option)
    jax.config.update(option, 0)
    yield
    jax.config.update(option, before)


@pytest.fixture
def caplog(caplog, monkeypatch):
    """Also has freqjax's messages if an earlier test has set up a command's logging."""
    monkeypatch.setattr(logging.getLogger("freqjax"), "propagate", True)
    caplog.set_level(logging.INFO, "freqjax")
    return caplog
