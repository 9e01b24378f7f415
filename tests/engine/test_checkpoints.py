"""Checksums, and which failures to read count as damage."""

import json
import shutil
import ssl
import types

import chex
import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest

from freqjax import engine
from freqjax.engine import recovery
from freqjax.engine.step import State

STATE = State({"w": np.random.default_rng(0).random((128, 256), "f")}, {"n": np.ones(3, "f")})


def shapes_of(tree):
    return engine.with_shardings(jax.eval_shape(lambda: tree), engine.make_mesh())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    checkpoints = engine.Checkpoints(tmp_path_factory.mktemp("run"))
    with checkpoints.writing():
        for step in (1, 2):
            checkpoints.save("latest", engine.Info(step, {}, ()), **STATE.to_items())
    return checkpoints.workdir


@pytest.fixture
def newest(saved, tmp_path):
    shutil.copytree(saved, tmp_path, dirs_exist_ok=True)
    return tmp_path / "checkpoints/latest/2"


def resume(workdir):
    trainer = types.SimpleNamespace(shapes=shapes_of(STATE))
    return recovery.starting_point(trainer, engine.Checkpoints(workdir))[0]


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda path: path.stat().st_size)


FILES = ["info/metadata", "variables/manifest.ocdbt", "variables/d/*", "variables/ocdbt*/d/*"]


@pytest.mark.parametrize("pattern", FILES)
@pytest.mark.parametrize("is_cut", [True, False])
def test_a_short_or_missing_file_is_damage(tmp_path, newest, pattern, is_cut):
    file = largest(newest, pattern)
    start = file.read_bytes()[:20]
    file.unlink()
    if is_cut:
        file.write_bytes(start)
    assert resume(tmp_path) == 1
    assert len(list(tmp_path.glob("checkpoints/damaged-latest-2-*"))) == 1


@pytest.mark.parametrize("pattern", [*FILES, "variables", "../2", "../../latest"])
def test_a_file_or_folder_that_the_system_will_not_open_is_not_damage(tmp_path, newest, pattern):
    """A link to itself stands in for a lack of permission, which root never meets."""
    path = largest(newest, pattern).resolve()
    path.rename(tmp_path / "kept")
    path.symlink_to(path)
    with pytest.raises(ValueError, match=r"(?s)symbolic links.*no sign of damage"):
        resume(tmp_path)
    path.unlink()
    (tmp_path / "kept").rename(path)
    assert resume(tmp_path) == 2


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        ConnectionResetError(104, "Connection reset by peer"),
        ssl.SSLCertVerificationError("certificate verify failed"),
        OSError("Forbidden: b/bucket/o"),
        type("HttpError", (Exception,), {})("Backend Error, 503"),
        ValueError("Bad Request: b/bucket/o"),
        ValueError("PERMISSION_DENIED: Error reading \"w/0.0\" [http_response_code='403']"),
        ValueError("INVALID_ARGUMENT: Error reading \"w/0.0\" [http_response_code='400']"),
        ValueError("ABORTED: All 32 retry attempts failed [http_response_code='503']"),
        jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory"),
    ],
    ids=repr,
)
def test_a_passing_error_does_not_roll_the_run_back(tmp_path, newest, monkeypatch, error):
    restore, errors = ocp.StandardCheckpointHandler.restore, [error]

    def fail_once(*arguments, **options):
        if errors:
            raise Exception("Encountered error while reading array") from errors.pop()
        return restore(*arguments, **options)

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "restore", fail_once)
    with pytest.raises(ValueError, match=r"(?s)latest/2.*run the same command again"):
        resume(tmp_path)
    assert resume(tmp_path) == 2


def test_checksums_cover_items_of_any_size(tmp_path):
    words = {  # Each type's 1, as the sum of its words.
        "bool": 1,
        "int8": 1,
        "float8_e4m3fn": 0x38,
        "bfloat16": 0x3F80,
        "float16": 0x3C00,
        "float32": 0x3F800000,
        "complex64": 0x3F800000,
    }
    tree, checkpoints = {name: jnp.ones(3, name) for name in words}, engine.Checkpoints(tmp_path)
    with checkpoints.writing():
        checkpoints.save("latest", engine.Info(1, {}, ()), variables=tree)
    record = json.loads((tmp_path / "checkpoints/latest/1/info/metadata").read_text())
    assert record["checksums"] == {"variables": 3 * sum(words.values()) % 2**32}
    restored = checkpoints.read("latest", 1, variables=shapes_of(tree))["variables"]
    chex.assert_trees_all_equal(jax.device_get(restored), jax.device_get(tree), strict=True)
