"""Pair lists as people have them, and the batches that are made from them."""

import itertools
import shutil
import tarfile

import chex
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from freqjax.data.correspondence.augment import Augmentation
from freqjax.data.correspondence.layout import find_layout
from freqjax.data.correspondence.pair import Pair
from freqjax.data.correspondence.split import Example, PairSplit
from freqjax.runs import prepare_task
from freqjax.tasks.base import Stream
from tests import pairs

A, B = "images/0-0a.png", "images/0-0b.png"
CLEAN = f"{pairs.HEADER}\n{A},{B},10.5,20,30,4,cat\n{A},{B},11,21,31.25,5,cat\n"
POINTS = [[10.5, 20, 30, 4], [11, 21, 31.25, 5]]


def task_on(root, **overrides):
    return prepare_task(pairs.tiny_config({"data.path": root} | overrides))


def split_of(root, name):
    layout = find_layout(root)
    if not (source := layout.find_training(name)):
        raise layout.missing(name)
    return PairSplit(root, source)


def read(root, text, encoding="utf-8"):
    pairs.draw(root, 1)
    (root / "mine.csv").write_text(text, encoding, newline="")
    return split_of(root, "train")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").replace("/", "\\"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
        "My pairs,,\n\n" + CLEAN.replace("\n", ",,\n,,,\n").replace("source_", "Source "),
        CLEAN
        + f"{pairs.HEADER}\n{A},{B},,,7,7,cat\n{A},{B},7,7,#N/A,#N/A,cat\n{A},{B},-1,-1,7,7,cat\n",
        f"class,imageA,imageB,XA,YA,XB,YB,note\ncat,{A},{B},10.5;11,20;21,30;31.25,4;5,fine",
        f"source,target,xa1,ya1,xb1,yb1,xa2,ya2,xb2,yb2,category\n{A},{B},10.5,20,30,4,11,21,31.25,5,cat",
    ],
)
def test_each_form_of_a_list_reads_alike(tmp_path, text):
    data = read(tmp_path, text)
    (pair,) = data.pairs
    assert (pair.points.tolist(), pair.category, data.protocol) == (POINTS, "cat", "image")
    assert (data[0].source.shape, data[0].target.shape) == ((64, 64, 3), (32, 96, 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        (pairs.HEADER, "lists no pair"),
        (CLEAN.replace("class", "Source X"), "two columns called sourcex"),
        (CLEAN.replace("target_y", "other"), "line 2 needs the columns"),
        (CLEAN.replace("21", "2l"), "line 3 has '2l' where a number belongs"),
        (CLEAN.replace("21", '"1,021"'), "line 3 has '1,021', where the comma may mark thousands"),
        (CLEAN.replace("31.25", "31,25"), "line 3 has more than the header's 7 cells"),
        (CLEAN.replace("21", "21;22"), r"line 3 has \[1, 2, 1, 1\] coordinates"),
        (CLEAN.replace("b.png", "c.png", 1), "line 2 names the image 'images/0-0c.png'"),
        (CLEAN.replace(",5,", ",60,"), r"line 2: \[31.25, 60.0\] in the 96x32 0-0b.png"),
        (CLEAN.replace(",5,", ",inf,"), "outside their images"),
        (f"{pairs.HEADER}\n{A},{B},0.5,0.5,0.1,1,", "not fractions"),
        (f"{pairs.HEADER}\n{A},{B},,,3,4,", "line 2 has no keypoint"),
        (f"{pairs.HEADER}\n" + f"{A},{B},1,2,3,4,\n" * 1025, "over 1024 keypoints"),
        (f"{pairs.HEADER}\n{A},mine.csv,1,2,3,4,", "mine.csv is not an image"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_is_broken_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read(tmp_path, CLEAN, "utf-16")


def test_a_listed_flip_and_box(tmp_path):
    example = read(tmp_path, f"{pairs.HEADER},flip,source_box\n{A},{B},10,20,30,4,,TRUE,1;2;31;22")[
        0
    ]
    assert (example.pair.points.tolist(), example.pair.box.tolist()) == (
        [[54, 20, 66, 4]],
        [1, 2, 31, 22],
    )
    np.testing.assert_array_equal(example.source, np.asarray(Image.open(tmp_path / A))[:, ::-1])


def test_one_list_is_divided(tmp_path):
    pairs.write(tmp_path / "all.csv", pairs.draw(tmp_path, 20))
    task = task_on(tmp_path / "all.csv")
    train, val = task.data("train").names, task.data("val").names
    assert (len(train), len(val), len({*train, *val})) == (18, 2, 20)


def test_pf_willow_as_downloaded(tmp_path):
    pairs.draw(tmp_path / "PF-dataset", 1)
    (tmp_path / "PF-dataset/images").rename(tmp_path / "PF-dataset/car(G)")
    with pytest.raises(ValueError, match=r"test_pairs_pf\.csv"):
        split_of(tmp_path, "test")
    numbers = np.arange(40) / 2
    names = "PF-dataset/car(G)/0-0a.png,PF-dataset/car(G)/0-0b.png,"
    (tmp_path / "test_pairs_pf.csv").write_text(
        ",".join(f"c{n}" for n in range(42)) + f"\n{names}" + ",".join(map(str, numbers))
    )
    data = split_of(tmp_path, "test")
    assert (data.protocol, data.pairs[0].category) == ("keypoint_box", "car(G)")
    np.testing.assert_array_equal(data.pairs[0].points, numbers.reshape(4, 10).T)


def test_pf_pascal_reads_alike_from_both_kinds_of_list(real_data):
    root = real_data / "pf-pascal"
    listed, inline = split_of(root, "val"), split_of(root, "val_pairs_pf_pascal")
    assert len(listed) == len(inline) == 308
    expected = {(pair.source, pair.target, pair.category): pair for pair in listed.pairs}
    for pair in inline.pairs:
        twin = expected[pair.source, pair.target, pair.category]
        np.testing.assert_allclose(pair.points, twin.points)
        np.testing.assert_array_equal(pair.box, twin.box)


def test_pf_pascals_unseen_pairs_are_the_published_ones(real_data):
    task = task_on(real_data / "pf-pascal")
    val, seen = task.data("val"), task.splits.history.trained_on
    unseen = val.subset(np.array([seen.isdisjoint(val.identities(pair)) for pair in val.pairs]))
    assert (len(task.data("train")), len(task.class_names), len(unseen)) == (2940, 20, 86)
    assert sorted(unseen.names) == sorted(task.data("val_pairs_unseen").names)


def test_pf_pascal_without_its_lists_says_where_they_are(real_data, tmp_path):
    shutil.copytree(
        real_data / "formats/pf-pascal/PF-dataset-PASCAL", tmp_path / "PF-dataset-PASCAL"
    )
    for root in (tmp_path, tmp_path / "PF-dataset-PASCAL", real_data / "formats/pf-pascal"):
        with pytest.raises(ValueError, match=r"train_pairs\.csv is missing.*ignacio-rocco/ncnet"):
            task_on(root)


def test_spair_as_downloaded_and_as_windows_unpacks_it(real_data, tmp_path):
    with tarfile.open(real_data / "formats/spair.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    renamed = next(tmp_path.rglob("005679*.json"))
    renamed.rename(renamed.with_name(renamed.name.replace(":", "_")))
    for root in (tmp_path / "spair", tmp_path / "spair/SPair-71k"):
        data = split_of(root, "val")
        pair = data[1].pair
        assert (len(data), data.protocol, pair.category) == (2, "box", "tvmonitor")
        assert (pair.points[0].tolist(), pair.box.tolist()) == (
            [101, 43, 70, 80],
            [73, 38, 462, 369],
        )
        assert (data[1].source.shape, data[1].target.shape) == ((369, 500, 3), (500, 375, 3))
    with pytest.raises(ValueError, match=r"Layout/large/trn\.txt is missing"):
        split_of(root, "train")


@given(st.integers(0, 999))
def test_keypoints_stay_on_their_pixels(seed):
    rng, images, points = np.random.default_rng(seed), [], []
    for size in rng.integers(20, 60, (2, 2)):
        images.append(np.zeros((*size, 3), np.uint8))
        points.append(rng.integers(2, size - 2)[::-1] + 0.5)
        images[-1][int(points[-1][1]), int(points[-1][0])] = 255
    out = Augmentation(3, (96, 128))(
        Example(*images, Pair("", None, None, np.hstack(points)[None])), rng
    )
    assert out["valid"].tolist() == [True, False, False]
    for name in ("source", "target"):
        weights = out[name][..., 0] / out[name][..., 0].sum()
        centre = (np.indices(weights.shape)[::-1] * weights).sum((1, 2)) + 0.5
        np.testing.assert_allclose(out[f"{name}_points"][0], centre, atol=0.2)


@given(st.integers(0, 999))
def test_a_crop_keeps_every_keypoint_on_its_pixel(seed):
    rng = np.random.default_rng(seed)
    ramps = np.dstack([*np.indices((200, 240))[::-1], np.zeros((200, 240))]).astype(np.uint8)
    points = rng.uniform(2, (238, 198) * 2, (3, 4))
    example = Example(ramps, ramps, Pair("", None, None, points))
    out = Augmentation(3, (400, 480), crop=0.4, flip=False)(example, rng)
    for name, original in zip(("source", "target"), np.hsplit(points, 2), strict=True):
        x, y = out[f"{name}_points"].T
        assert ((x >= 0) & (x < 480) & (y >= 0) & (y < 400)).all()
        seen = out[name][y.astype(int), x.astype(int), :2] + 0.5
        np.testing.assert_allclose(seen, original, atol=1)
    assert (out["source"] != out["target"]).any()  # Each has a crop of its own.


def test_smoothing_follows_its_schedule_also_after_resuming(tmp_path):
    task = task_on(pairs.write_folder(tmp_path), **{"augment.colour_jitter": True})
    batches = list(itertools.islice(task.batches(Stream(length=32), 4, 0), 8))
    assert [batch["smoothing"].tolist() for batch in batches] == [
        [size] * 4 for size in (5, 5, 5, 5, 3, 3, 0, 0)
    ]
    chex.assert_trees_all_equal(
        list(itertools.islice(task.batches(Stream(length=32), 4, 20), 3)), batches[5:]
    )
    with pytest.raises(ValueError, match="one entry fewer"):
        task_on(tmp_path, **{"loss.smoothing": "5,0"})
