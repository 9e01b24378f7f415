"""Users' own sources of arrays serve as splits, or are refused by example and key."""

import json
import weakref

import numpy as np
import pytest
from PIL import Image

from freqjax.data.bands import measure_bands
from freqjax.data.correspondence.arrays import PairArrays
from freqjax.data.formats import coco
from freqjax.data.instance.arrays import InstanceArrays
from freqjax.data.instance.masks import Runs, decode_rle
from freqjax.data.instance.split import InstanceSplit
from freqjax.data.semantic.arrays import SemanticArrays
from freqjax.data.semantic.layout import find_layout
from freqjax.data.semantic.split import VOID, SemanticSplit
from freqjax.errors import InputError
from tests import folders

IMAGE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
LABELS = IMAGE[..., 0] % 3
MASKS = np.zeros((3, 24, 32), bool)
MASKS[0, 2:9, 4:20], MASKS[2, 10:, 12:26] = True, np.tri(14, dtype=bool)
POINTS = np.array([[3.0, 4], [20, 10], [np.nan, np.nan]])
SOUND = {
    "semantic": {"image": IMAGE, "labels": LABELS},
    "instance": {"image": IMAGE, "masks": MASKS, "classes": [1, 0, 0]},
    "pair": {"source": IMAGE, "target": ~IMAGE, "source_points": POINTS, "target_points": POINTS},
}
OPEN = {
    "semantic": lambda source: SemanticArrays(source, name="train"),
    "instance": lambda source: InstanceArrays(source, name="train", class_names=("a", "b")),
    "pair": lambda source: PairArrays(source, name="train"),
}


def test_semantic_arrays_are_the_same_split_as_their_files(tmp_path):
    pairs = [folders.write_example(tmp_path, "train", str(n), seed=n) for n in range(3)]
    source = find_layout(tmp_path, cache_dir="", keys=("", "")).find("train")
    files = SemanticSplit(tmp_path, source)
    given = [{"image": Image.fromarray(x), "labels": y.tolist()} for x, y in pairs]
    arrays = SemanticArrays(given, name="train")
    assert (arrays.digests, arrays.label_digests) == (files.digests, files.label_digests)
    assert (arrays.class_pixels(), arrays.problems(3)) == (files.class_pixels(), [])
    assert "2 in 3 masks, such as train[0]" in arrays.problems(2)[0]
    part = arrays.subset(np.array([False, False, True]))
    assert (part.names, part.groups, part.labelled.tolist()) == (["train[2]"], [""], [True])
    np.testing.assert_array_equal(part[0].image, files[2].image, strict=True)
    np.testing.assert_array_equal(part[0].labels, files[2].labels, strict=True)


def test_labels_may_ignore_a_negative_value_and_images_may_be_normalised():
    image, labels = IMAGE / 128 - 1, np.where(LABELS == 2, -100, LABELS.astype(int))
    data = SemanticArrays([{"image": image, "labels": labels}], name="val", ignore_label=-100)
    data.bands = measure_bands(data)
    assert (list(data.class_pixels()), data.problems(2)) == ([0, 1], [])
    np.testing.assert_array_equal(data[0].labels, np.where(labels < 0, VOID, labels))
    np.testing.assert_array_equal(data[0].image, image)


def test_instance_arrays_are_the_same_split_as_a_coco_file(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    annotations = [
        {"id": n, "image_id": 0, "category_id": c, "segmentation": Runs.of_array(MASKS[n]).rle()}
        for n, c in ((0, 1), (2, 0))
    ]
    listing = {
        "images": [{"id": 0, "file_name": "a.png"}],
        "annotations": annotations,
        "categories": [{"id": 0, "name": "a"}, {"id": 1, "name": "b"}],
    }
    (tmp_path / "train.json").write_text(json.dumps(listing))
    files = InstanceSplit(tmp_path, coco.find(tmp_path).find("train"))
    nothing = {"image": ~IMAGE, "masks": [], "classes": []}
    arrays = OPEN["instance"]([SOUND["instance"], nothing]).for_classes(("a", "b"))
    assert (arrays.labelled.tolist(), arrays.counts) == ([True, False], files.counts)
    assert (arrays.digests[:1], arrays.label_digests[:1]) == (files.digests, files.label_digests)
    assert arrays.annotations(arrays[0]) == files.annotations(files[0])
    for field in ("image", "classes", "frames", "masks"):
        actual, expected = getattr(arrays[0], field), getattr(files[0], field)
        np.testing.assert_array_equal(actual, expected, strict=True)
    scored = arrays.annotations(arrays[0])[1]
    np.testing.assert_array_equal(decode_rle(scored["segmentation"]), MASKS[2])
    assert (scored["bbox"], arrays[1].masks.shape) == ([12, 10, 14, 14], (0, 128, 16))


def test_pair_arrays_know_their_images_and_drop_hidden_points():
    reverse = SOUND["pair"] | {"source": ~IMAGE, "target": IMAGE, "class": np.int64(7)}
    data = OPEN["pair"]([SOUND["pair"], reverse])
    assert data.digests[0] == data.digests[1]
    assert data.label_digests[0] != data.label_digests[1]
    assert (len(data.image_keys), [pair.category for pair in data.pairs]) == (2, ["", "7"])
    example = data.subset(np.array([False, True]))[0]
    np.testing.assert_array_equal(example.source, ~IMAGE)
    np.testing.assert_array_equal(example.pair.points, np.tile(POINTS[:2], 2))


@pytest.mark.parametrize(
    ("task", "change", "cause"),
    [
        ("semantic", {"image": IMAGE.transpose(2, 0, 1)}, '"image" .* channels first'),
        ("semantic", {"image": "a.png"}, "\"image\" that is 'a.png', not an array"),
        ("semantic", {"labels": LABELS[1:]}, '"labels" .* at one size'),
        ("semantic", {"labels": LABELS / 255}, '"labels" of float64'),
        ("semantic", {"labels": LABELS.astype(int) - 1}, '-1 in "labels".*ignore_label=255'),
        ("semantic", {"labels": IMAGE}, "neither colours nor one-hot"),
        ("instance", {"classes": [0, 1, 2]}, '2 in "classes"; use class indices from 0 to 1'),
        ("instance", {"classes": [0]}, "one of each"),
        ("instance", {"masks": MASKS * 0.7}, "give booleans"),
        ("pair", {"target": IMAGE.transpose(2, 0, 1)}, '"target" .* channels first'),
        ("pair", {"source_points": POINTS[:1]}, r"give both as \[N, 2\]"),
        ("pair", {"source_points": POINTS * 9}, "in the 32x24"),
        ("pair", {"source_points": POINTS * np.nan}, "no keypoint"),
    ],
)
def test_a_bad_example_is_refused_by_index_and_key(task, change, cause):
    with pytest.raises(InputError, match=rf"train\[1\].*{cause}"):
        OPEN[task]([SOUND[task], SOUND[task] | change])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([], "holds no example"),
        (iter([]), "does not give examples by index"),
        ({"train": []}, "does not give examples by index"),
        ([(IMAGE, LABELS)], 'is of type tuple; return a dict with the keys "image", "labels"'),
        ([{"image": IMAGE, "mask": LABELS}], 'has no "labels"'),
    ],
)
def test_a_bad_source_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        OPEN["semantic"](source)


def test_the_first_pass_keeps_no_image_and_warns_of_a_random_source(caplog):
    images, most = weakref.WeakValueDictionary(), []

    class Source:
        def __len__(self):
            return 40

        def __getitem__(self, index):
            images[index] = image = IMAGE + np.uint8(len(most))
            most.append(len(images))
            return {"image": image, "labels": LABELS}

    assert len(OPEN["semantic"](Source())) == 40
    assert (len(images), max(most) < 15) == (0, True)
    assert "train[0] differs each time" in caplog.text
