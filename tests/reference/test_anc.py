import pytest

from freqjax import ANCHead, Conv4D, NeighbourhoodConsensus, ops
from freqjax.layers import SelfSimilarity
from freqjax.ops.maps import unit_length
from tests.checks import MatchingVector, assert_close, with_gradients


@pytest.mark.parametrize("name", ["conv4d_isotropic", "conv4d_nonisotropic"])
def test_conv4d_matches_the_authors(name):
    vector = MatchingVector(name)
    vector.check_module(Conv4D(vector.config["out_channels"], vector.config["kernel"]), "x")


def test_self_similarity_matches_the_authors():
    MatchingVector("self_similarity").check_module(SelfSimilarity(features=(16, 8)), "x")


def test_correlation_and_the_mutual_filter_match_the_authors():
    vector = MatchingVector("correlation_mutual")

    def correlate(*maps):
        return ops.correlation(*map(unit_length, maps))

    maps = vector["fs"], vector["ft"]
    assert_close(
        (*map(unit_length, maps), correlate(*maps)),
        (vector["fs_norm"], vector["ft_norm"], vector["corr"]),
    )
    results = with_gradients(
        lambda *maps: ops.mutual_filter(correlate(*maps)), *maps, cotangent=vector["cotangent"]
    )
    assert_close(results, (vector["out"], (vector["grad/fs"], vector["grad/ft"])), 1e-4)


@pytest.mark.parametrize("variant", "abcd")
def test_consensus_matches_the_authors(variant):
    vector = MatchingVector(f"consensus_{variant}")
    vector.check_module(
        NeighbourhoodConsensus(variant, features=vector.config["channels"][1:3]), "x"
    )


def test_the_head_matches_the_authors():
    MatchingVector("head_d").check_module(ANCHead(), "fs", "ft")
