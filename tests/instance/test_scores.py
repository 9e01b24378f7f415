import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from freqjax.data.instance.masks import parse_mask, rle_area
from freqjax.metrics import average_precision
from freqjax.metrics.coco import pair_objects

KINDS = {"mask": "segm", "box": "bbox"}


def score(kind, content, results, *limit):
    sizes = {image["id"]: (image["height"], image["width"]) for image in content["images"]}
    categories = [category["id"] for category in content["categories"]]
    return average_precision(kind, sizes, categories, content["annotations"], results, *limit)


def scatter(rng, count):
    entries = []
    for n in range(count):
        x, y, w, h = (rng.choice([20, 60, 100], 4) + rng.integers(-6, 6, 4)).tolist()
        rle = parse_mask([[x, y, x + w, y, x + w, y + h]], (220, 220)).rle()
        entries.append(
            {
                "id": n + 1,
                "image_id": int(rng.integers(1, 4)),
                "category_id": int(rng.integers(1, 3)),
            }
            | {"bbox": [x, y, w, h], "segmentation": rle, "area": rle_area(rle)}
            | {"iscrowd": int(rng.random() < 0.1), "score": round(rng.random(), 1)}
        )
    images = [{"id": n, "height": 220, "width": 220} for n in (3, 1, 2, 4)]
    return {"images": images, "categories": [{"id": n} for n in (1, 2, 3)], "annotations": entries}


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(0, 999))
def test_scores_equal_those_of_pycocotools(kind, seed):
    rng, field = np.random.default_rng(seed), "bbox" if kind == "box" else "segmentation"
    content, found = scatter(rng, 60), scatter(rng, 200)["annotations"]
    results = [
        {key: entry[key] for key in ("image_id", "category_id", "score", field)} for entry in found
    ]
    overall, by_class = score(kind, content, results)
    truth = COCO()
    truth.dataset = content
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(results), KINDS[kind])
    for stage in (reference.evaluate, reference.accumulate, reference.summarize):
        stage()
    assert [-1 if value is None else value for value in overall.values()] == pytest.approx(
        reference.stats, abs=1e-12
    )
    expected = reference.eval["precision"][:, :, :2, 0, -1].mean(axis=(0, 1))
    assert by_class == pytest.approx([*expected, None], abs=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_the_truth_scores_one_beyond_a_hundred_objects_and_nothing_scores_zero(kind):
    content = scatter(np.random.default_rng(0), 0)
    for n in range(400):
        x, y = 10 * (n % 20), 10 * (n // 20)
        rle = parse_mask([[x, y, x + 8, y, x, y + 8]], (220, 220)).rle()
        entry = {
            "id": n,
            "image_id": 1,
            "category_id": 1,
            "bbox": [x, y, 8, 8],
            "segmentation": rle,
        }
        content["annotations"].append(entry | {"area": 32, "iscrowd": 0, "score": 1})
    assert score(kind, content, content["annotations"], 600)[0]["ap"] == pytest.approx(1)
    assert score(kind, content, content["annotations"])[0]["ap"] < 0.3
    assert score(kind, content, [])[0]["ap"] == 0


@pytest.mark.parametrize("kind", KINDS)
def test_the_published_scores_of_cocos_example_results(kind, real_data):
    def read(name):
        return json.loads((real_data / "coco_eval" / name).read_text())

    results = read(f"instances_val2014_fake{KINDS[kind]}100_results.json")
    overall, _ = score(kind, read("instances_val2014_100.json"), results)
    assert list(overall.values()) == pytest.approx(
        read("expected_stats.json")[KINDS[kind]], abs=1e-12
    )


def test_objects_pair_up_by_mask_whatever_their_class():
    def square(x, category, side=10, **fields):
        rle = parse_mask([[x, 0, x + side, 0, x + side, side, x, side]], (50, 200)).rle()
        return {"category_id": category, "segmentation": rle, "iscrowd": 0} | fields

    truth = [square(0, "a"), square(20, "b"), square(40, "a"), square(100, "a", 40, iscrowd=1)]
    found = [
        square(1, "a", score=0.6),
        square(0, "b", score=0.9),
        square(20, "b", score=0.7),
        square(40, "a", score=0.4),
        square(110, "a", score=1),
    ]
    assert pair_objects(truth, found) == [("a", "b"), ("b", "b"), (None, "a"), ("a", None)]
    assert pair_objects([], []) == []
