import functools
import pickle
import zipfile

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

from freqjax import weights
from freqjax.models import ResNet
from tests.checks import VECTORS, Vector, assert_close, normal

BACKBONE = ResNet(50, "v1c", width=2, stem_width=8, blocks=(1, 1, 2, 2))
STATE = {
    key.removeprefix("backbone."): value
    for key, value in Vector("fcn_plus_tiny")["w"].items()
    if key.startswith("backbone.")
}
IMAGE = normal(0, 1, 32, 32, 3)


@pytest.mark.usefixtures("hub")
@pytest.mark.parametrize(("name", "depth"), [("resnet18.a1_in1k", 18), ("resnet50.tv_in1k", 50)])
def test_hub_features_match_torchvision(name, depth):
    """The file holds every 16th channel of each stage of torchvision's model on this input."""
    model = ResNet(depth)
    variables = weights.pretrained_backbone(model, f"timm/{name}")
    levels = jax.jit(functools.partial(model.apply, train=False))(
        variables, normal(0, 1, 67, 48, 3)
    )
    expected = np.load(VECTORS / "torch" / "resnet_features.npz")
    for stage, level in enumerate(levels, start=1):
        assert_close(level[..., ::16], expected[f"{name}/{stage}"], 1e-4)


def test_local_files_load_without_their_classifier(tmp_path):
    state = STATE | {"fc.weight": normal(0, 10, 64), "stem.1.num_batches_tracked": np.array([3])}
    safetensors.numpy.save_file(state, tmp_path / "a.safetensors")
    np.savez(tmp_path / "a.npz", **{f"module.{key}": value for key, value in state.items()})
    expected = weights.from_torch(BACKBONE, STATE, IMAGE)
    assert len(traverse_util.flatten_dict(expected)) == len(STATE)
    for name in ("a.safetensors", "a.npz"):
        chex.assert_trees_all_equal(
            weights.pretrained_backbone(BACKBONE, tmp_path / name), expected
        )


def test_a_dense_layer_is_transposed():
    state, x = {"weight": normal(0, 2, 3), "bias": normal(1, 2)}, normal(2, 4, 3)
    y = nn.Dense(2).apply(weights.from_torch(nn.Dense(2), state, x), x)
    assert_close(y, x @ state["weight"].T + state["bias"])


@pytest.mark.parametrize("name", ["zip.pth", "legacy.pth"])
def test_pytorch_files_are_read_without_pytorch(name):
    state = weights.read_state_dict(VECTORS / "torch" / name)
    matrix = np.arange(12.0).reshape(3, 4)
    expected = {"matrix": matrix, "view": matrix.T[1:], "half": matrix, "brain": matrix, "count": 7}
    assert_close(state, expected, 0)
    assert state["brain"].dtype.name == "bfloat16"


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_pickle_is_not_run(tmp_path, zipped):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = tmp_path / "model.pth"
    path.write_bytes(pickle.dumps(Payload()))
    if zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/data.pkl", pickle.dumps(Payload()))
    with pytest.raises(ValueError, match=r"model\.pth.*could run code"):
        weights.read_state_dict(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({k: v for k, v in STATE.items() if k != "stem.1.bias"}, "1 missing: stem_1.bias"),
        (STATE | {"layer5.weight": np.zeros(1)}, "1 unused: layer5.weight"),
        (STATE | {"stem.1.bias": np.zeros(5)}, r"stem.1.bias gives \[5\] for \[4\]"),
    ],
)
def test_weights_that_do_not_fit_are_refused(state, message):
    with pytest.raises(ValueError, match=message):
        weights.from_torch(BACKBONE, state, IMAGE)


@pytest.mark.parametrize("name", ["a.safetensors", "a.npz", "a.pth", "a.h5"])
def test_missing_and_damaged_files_are_named(tmp_path, name):
    with pytest.raises(ValueError, match=name):
        weights.read_state_dict(tmp_path / name)
    (tmp_path / name).write_bytes((VECTORS / "torch" / "legacy.pth").read_bytes()[:-5])
    with pytest.raises(ValueError, match=name):
        weights.read_state_dict(tmp_path / name)


def test_a_failed_download_is_an_error(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(ValueError, match=r"owner/model.*no route"):
        weights.read_state_dict("owner/model")
