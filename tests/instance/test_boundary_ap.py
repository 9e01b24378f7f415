import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freqjax.data.instance.masks import parse_mask
from freqjax.metrics import boundary_ap, boundary_average_precision
from tests.instance.test_scores import scatter, score


@given(st.integers(0, 999))
def test_it_is_the_mask_ap_when_a_boundary_fills_its_mask(seed):
    rng = np.random.default_rng(seed)
    content, found = scatter(rng, 30), scatter(rng, 60)["annotations"]
    found.sort(key=lambda entry: entry["image_id"])  # COCO breaks ties by image.
    content["annotations"].sort(key=lambda entry: entry["image_id"])
    mask_ap = score("mask", content, found)[0]["ap"]
    assert boundary_average_precision(content["annotations"], found) <= mask_ap
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boundary_ap, "boundary_depth", lambda _: 200)
        assert boundary_average_precision(content["annotations"], found) == pytest.approx(mask_ap)


def square(left):
    corners = [left, 50, left + 100, 50, left + 100, 150, left, 150]
    mask = parse_mask([corners], (220, 220)).rle()
    return {"image_id": 1, "category_id": 1, "segmentation": mask, "iscrowd": 0, "score": 1.0}


def test_a_shifted_square_passes_the_thresholds_that_its_boundary_does():
    """Rims 6 pixels wide have 2,256 pixels. Two apart, they share 1,880: an IoU of 0.714."""
    assert boundary_average_precision([square(50)], [square(50)]) == 1
    assert boundary_average_precision([square(50)], [square(52)]) == pytest.approx(0.5)
    assert boundary_average_precision([square(50)], []) == 0
    assert boundary_average_precision([], [square(50)]) is None
