import numpy as np
import pytest

from freqjax import metrics
from freqjax.data.correspondence.pair import Pair
from freqjax.data.correspondence.split import Example
from freqjax.reporting import correspondence as report
from tests.checks import MatchingVector, assert_close


def test_pck_matches_the_authors():
    vector = MatchingVector("transfer_pck")
    truth, lengths = vector["source_points"], vector["ref_length"][:, None]
    scores = metrics.pck(
        vector["warped_points"], truth, (truth != -1).any(-1), lengths, vector.config["alphas"]
    )
    assert_close(scores, vector["pck"])


@pytest.mark.parametrize("padding", [-1, 0, np.nan])
def test_padding_enters_no_box_and_no_mean(padding):
    truth, valid = np.array([[50, 60], [70, 100], [padding] * 2]), np.array([True, True, False])
    extent = metrics.keypoint_extent(truth, valid)
    assert extent.tolist() == [40]
    assert metrics.pck(
        truth + np.array([[4, 0], [0, 5], [0, 0]]), truth, valid, extent, [0.1, 0.2]
    ).tolist() == [0.5, 1]


def test_each_protocol_has_its_own_reference():
    points = np.array([[10.0, 10, 0, 0], [40, 20, 0, 0], [20, 30, 0, 0], [30, 15, 0, 0]])
    example = Example(
        np.zeros((100, 400, 3)),
        np.zeros((9, 9, 3)),
        Pair("", None, None, points, box=np.array([0, 0, 50, 80])),
    )
    scores = report.pair_pck(example, points[:, :2] + [[2, 2], [0, 7], [39, 0], [0, 11]], [0.1])
    assert {name: value.item() for name, value in scores.items()} == {
        "image": 0.75,
        "box": 0.5,
        "keypoint_box": 0.25,
    }


def test_means_are_over_pairs_and_leave_out_a_protocol_that_some_lack():
    scores = [
        report.PairScore("cat", False, {"image": np.array([0.5, 1.0]), "box": np.zeros(2)}),
        report.PairScore("cat", True, {"image": np.array([0.0, 0.5])}),
        report.PairScore("dog", False, {"image": np.array([0.0, 0.0])}),
    ]
    summary = report.summarise(scores, "image", [0.05, 0.1])
    assert (summary["pck"], summary["pck_unseen"], summary["num_unseen"]) == (0.5, 0.5, 1)
    assert [(row["pck"], row["pck_unseen"]) for row in summary["classes"]] == [
        (0.75, 0.5),
        (0, None),
    ]
    assert [(row["protocol"], row["alpha"]) for row in summary["by_protocol"]] == [
        ("image", 0.05),
        ("image", 0.1),
    ]
