"""Downloads from a server on loopback, and from a mock of the hub's client."""

import hashlib
import http.server
import threading

import numpy as np
import pytest
import safetensors.numpy

from freqjax import weights
from freqjax.config import read_config
from freqjax.weights import downloads

FILE, OTHER = (safetensors.numpy.save({"a": np.array(values)}) for values in ([0, 1], [0, 2]))
SHA256 = hashlib.sha256(FILE).hexdigest()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "freqjax/weights"


@pytest.fixture
def server(cache, monkeypatch):
    """Answers each request with the next of its `replies`, (status, body, stated length)."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(downloads._CHECKSUMS, r"127\.0\.0\.1:\d+/hashed-(\w+)\.\w+", "sha256")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = server.replies.pop(0)
            self.send_response(status)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "reply", "message"),
    [
        ("a", (404, b"", 0), r"(?s)404.*backbone\.weights=FILE"),
        ("a", (200, FILE[:-4], len(FILE)), "IncompleteRead"),
        ("a", (200, FILE[:-4], 0), "download was deleted"),
        ("a-20240101", (200, b"<html>Sign in</html>", 0), "download was deleted"),
        (f"hashed-{SHA256[:8]}", (200, OTHER, len(OTHER)), f"the publisher's is {SHA256[:8]}"),
    ],
)
def test_a_bad_download_is_not_kept_and_a_good_one_is(server, cache, name, reply, message):
    address = f"{server.root}/{name}.safetensors"
    server.replies = [reply, (200, FILE, len(FILE))]
    with pytest.raises(ValueError, match=message) as refusal:
        weights.read_state_dict(address)
    assert address in str(refusal.value)
    assert not list(cache.iterdir())
    for _ in range(2):  # No reply is left for a second download.
        assert weights.read_state_dict(address)["a"].tolist() == [0, 1]
    assert len(list(cache.iterdir())) == 1


def test_a_cached_file_that_has_changed_is_fetched_again(server):
    address = f"{server.root}/hashed-{SHA256[:8]}.safetensors"
    server.replies = [(200, FILE, len(FILE))] * 2
    downloads.from_address(address).write_bytes(OTHER)
    assert weights.read_state_dict(address)["a"].tolist() == [0, 1]


def test_an_unknown_kind_of_file_is_not_fetched(server):
    server.replies = [(200, FILE, len(FILE))]
    with pytest.raises(ValueError, match="a file that ends in"):
        weights.read_state_dict(f"{server.root}/a.h5")
    assert server.replies


def test_the_publishers_checksums_are_found_in_their_addresses():
    def of(config):
        return downloads.published_checksum(read_config(config, {}).model.backbone.weights)

    assert of("fcn_plus_r50_ade20k") == ("sha256", "2cccc1ad")
    assert of("freqfusion_segnext_t_ade20k") == ("sha256", "119e8c9f")
    assert not of("dct_mask_r50_coco")[1]
    model = "https://dl.fbaipublicfiles.com/detectron2/COCO-Detection/1/model_final_b275ba.pkl"
    assert downloads.published_checksum(model) == ("md5", "b275ba")


def test_a_hub_file_must_have_the_hash_that_it_is_named_after(tmp_path, monkeypatch):
    blob, link, bodies = tmp_path / SHA256, tmp_path / "model.safetensors", [OTHER, FILE]

    def download(*_):
        blob.write_bytes(bodies.pop(0))
        link.symlink_to(blob.name)
        return str(link)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(ValueError, match=f"owner/model.*the publisher's is {SHA256}"):
        weights.read_state_dict("owner/model")
    assert not list(tmp_path.iterdir())
    assert weights.read_state_dict("owner/model")["a"].tolist() == [0, 1]
