import jax.numpy as jnp
import numpy as np
import pytest

from freqjax import ops
from freqjax.ops.box_matching import Match, match_boxes
from freqjax.ops.boxes import decode_boxes, encode_boxes
from tests.checks import InstanceVector, assert_matches, with_gradients

BOXES, NMS = InstanceVector("box_match"), InstanceVector("nms")


@pytest.mark.parametrize("index", range(4))
def test_the_box_coder_matches_the_authors(index):
    case, weights = BOXES.under(f"coder{index}/"), BOXES.config["weights"][index]
    assert_matches(encode_boxes(BOXES["target"], BOXES["src"], weights), case["encoded"])

    def decode(deltas):
        return decode_boxes(deltas.reshape(-1, 3, 4), BOXES["src"][:, None], weights).reshape(
            -1, 12
        )

    decoded, (gradient,) = with_gradients(decode, case["deltas"], cotangent=case["cot"])
    assert_matches((decoded, gradient), (case["decoded"], case["grad_deltas"]))


@pytest.mark.parametrize("name", BOXES.config["matchers"])
def test_matching_matches_the_authors(name):
    rule, truth = BOXES.config["matchers"][name], BOXES["gt"]
    assert_matches(ops.box_iou(truth, BOXES["candidates"]), BOXES["iou"])
    padded = np.concatenate([truth, BOXES["candidates"][:5]])
    cases = [
        (matrix, Match.of(jnp.array(BOXES[matrix]))) for matrix in ("iou", "iou_edge", "iou_empty")
    ]
    cases += [
        ("iou", match_boxes(padded, np.arange(len(padded)) < len(truth), BOXES["candidates"])),
        ("iou_edge", Match.of(jnp.array(BOXES["iou_zero_row"]))),  # There all become positive.
    ]
    for matrix, match in cases:
        low, high = rule["thresholds"][0], rule["thresholds"][-1]
        positive, negative = match.labels(low, high, promote=rule["low_quality"])
        np.testing.assert_array_equal(match.box, BOXES[f"{name}/{matrix}/index"])
        np.testing.assert_array_equal(
            np.select([positive, negative], [1, 0], -1), BOXES[f"{name}/{matrix}/label"]
        )


@pytest.mark.parametrize(("name", "threshold"), NMS.config["thresholds"].items())
def test_nms_matches_the_authors(name, threshold):
    case = NMS.under(f"{name}/")
    expected = case.pop("keep")
    indices, valid = ops.nms(**case, iou_threshold=threshold, max_outputs=len(expected) + 3)
    np.testing.assert_array_equal(indices[valid], expected)
