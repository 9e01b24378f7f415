import contextlib
import os
from pathlib import Path

import jax
import pytest

from benchmarks.platforms import PLATFORMS, formulations_of
from tests.compiler import QUICK_COMPILER

# XLA_FLAGS= tests the optimised code instead.
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILER)
jax.config.update("jax_num_cpu_devices", 4)
# Each emulated device's collective blocks a thread. With only one thread for each device, two
# independent collectives can wait for each other.
os.environ.setdefault("PJRT_NPROC", "12")
jax.config.update("jax_default_matmul_precision", "highest")

with contextlib.suppress(ImportError):  # tests/reference runs without it.
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, max_examples=8, database=None
    )
    settings.load_profile("seeded")


# These lean on JAX's internals.
_ALSO_ON_THE_NEWEST_JAX = ("test_multilinear", "test_derivatives")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in _ALSO_ON_THE_NEWEST_JAX:
            item.add_marker(pytest.mark.newest)


@pytest.fixture(params=PLATFORMS, scope="module")
def platform(request):
    """Runs, on whatever device is here, the formulation that the named platform would get."""
    with formulations_of(request.param):
        yield request.param


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("tfds"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path_factory.mktemp("xla"))
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])


@pytest.fixture
def real_data():
    if "FREQJAX_TEST_DATA" not in os.environ:
        pytest.skip("set FREQJAX_TEST_DATA to the folder of real data that the README describes")
    return Path(os.environ["FREQJAX_TEST_DATA"])


@pytest.fixture
def hub():
    if not os.environ.get("FREQJAX_TEST_HUB"):
        pytest.skip("set FREQJAX_TEST_HUB=1 to download weights from the Hugging Face hub")


@pytest.fixture
def slow():
    if not os.environ.get("FREQJAX_TEST_SLOW"):
        pytest.skip("set FREQJAX_TEST_SLOW=1 to run the slowest tests too")
