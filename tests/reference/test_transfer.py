import jax
import numpy as np
import pytest

from freqjax import losses, ops
from freqjax.losses.correspondence import predicted_maps, target_maps
from freqjax.ops.volumes import swap_images
from tests.checks import MatchingVector, assert_close

TRANSFER, LOSS = MatchingVector("transfer_pck"), MatchingVector("targets_loss")
SIZES = {"source_size": (80, 96), "target_size": (112, 64)}


def test_the_authors_convention_matches_theirs():
    volume, points = TRANSFER["volume"], TRANSFER["target_points"]
    matches, scores = ops.match_cells(volume, convention="authors")
    assert_close(
        (2 * matches / np.array([6, 4]) - 1, scores),
        (TRANSFER["match_xy"], TRANSFER["match_score"]),
    )
    sizes = {f"{name}_size": TRANSFER.config[f"{name}_hw"] for name in ("source", "target")}
    moved, _ = ops.transfer_keypoints(volume, points, convention="authors", **sizes)
    assert_close(
        np.where((points == -1).all(-1, keepdims=True), -1, moved), TRANSFER["warped_points"]
    )


def total(volume, source, target, valid, smoothing):
    terms = losses.keypoints(volume, source, target, valid, smoothing=smoothing, **SIZES)
    return 0.999 * terms[0] + 0.001 * terms[1], terms


@pytest.mark.parametrize("smoothing", LOSS.config["smoothing"])
def test_targets_and_losses_match_the_authors(smoothing):
    case, volume, valid = LOSS.under(f"k{smoothing}/"), LOSS["volume"], LOSS["valid"].astype(bool)
    source, target = LOSS["source_points"], LOSS["target_points"]
    for name, scores, queries, matches in (
        ("st", volume, source, target),
        ("ts", swap_images(volume), target, source),
    ):
        assert_close(predicted_maps(scores, queries / 16 - 0.5)[valid], LOSS[f"pred_{name}"][valid])
        assert_close(
            target_maps(matches / 16 - 0.5, scores.shape[3:5], smoothing)[valid],
            case[f"target_{name}"][valid],
        )
    source = np.where(valid[..., None], source, np.nan)
    results = jax.jit(jax.value_and_grad(total, has_aux=True))(
        volume, source, target, valid, np.full(2, smoothing)
    )
    assert_close(
        results,
        ((case["loss"], (case["loss_keypoint"], case["loss_orthogonal"])), case["grad/volume"]),
        1e-4,
    )
