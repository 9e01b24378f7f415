"""Soft edges, alpha, palettes and the ignored label never change a pixel's class unnoticed."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from freqjax import runs
from freqjax.data.labels import labels_by_colour
from freqjax.data.raster import Raster
from freqjax.data.softness import Greys, examine_greys
from freqjax.errors import InputError
from freqjax.reporting import survey
from tests import coco, folders
from tests.reopen import reopened

BLACK, RED, GREEN = (0, 0, 0), (255, 0, 0), (0, 255, 0)
STRIPES = np.tile(np.arange(48, dtype=np.uint8) // 16, (48, 1))


def disc(radius=15):
    return cv2.circle(np.zeros((48, 48), np.uint8), (24, 24), radius, 255, -1, cv2.LINE_AA)


def paletted(labels, colours):
    mask = Image.fromarray(labels)
    mask.putpalette(np.array(colours, np.uint8).tobytes())
    return mask


def save(mask, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(path)


def task_on(root, train, val=(), **options):
    for split, masks in (("train", train), ("val", val)):
        for n, mask in enumerate(masks):
            save(
                np.full((48, 48), n + 99 * (split == "val"), np.uint8),
                root / f"images/{split}/{n}.png",
            )
            save(mask, root / f"masks/{split}/{n}.png")
    options = {"path": root, "val_split": "val" if val else ""} | options
    return runs.prepare_task(folders.tiny_config({f"data.{k}": v for k, v in options.items()}))


def assert_labels(task, split, expected):
    data = task.data(split)
    np.testing.assert_array_equal([data[n].labels for n in range(len(data))], expected)


def test_soft_edges_are_thresholded_whether_in_grey_or_in_alpha(tmp_path):
    soft, none = disc(), np.zeros((48, 48), np.uint8)
    white, sharp = ~none, np.uint8(255) * (soft > 127)
    masks = [
        soft,
        sharp,
        np.dstack([none, soft]),
        np.dstack([white] * 3 + [soft]),
        np.dstack([white * (soft > 0)] * 3 + [soft]),
        np.dstack([white, sharp // 2]),
    ]
    task = task_on(tmp_path, masks, [soft, np.dstack([white, none])])
    assert task.class_names == ("0", "1")
    assert task.data("train").class_pixels()[1] == len(masks) * (soft > 127).sum()
    assert_labels(task, "train", [soft > 127] * len(masks))
    assert_labels(reopened(task), "val", [soft > 127, none])


@pytest.mark.parametrize(
    "masks",
    [
        [disc(), disc() // 255],
        [paletted(disc() // 17, [(17 * n,) * 3 for n in range(16)])],
        [disc() // 2],
        [disc() * np.uint16(257)],
    ],
)
def test_soft_edges_that_a_threshold_cannot_mend_are_refused(tmp_path, masks):
    with pytest.raises(InputError, match=r"0\.png has soft \(antialiased\) edges; threshold"):
        task_on(tmp_path, masks)


@settings(max_examples=40)
@given(st.integers(4, 18), st.floats(0.4, 2.5), st.integers(0, 99), st.integers(1, 8))
def test_edges_are_told_from_many_classes(radius, blur, seed, side):
    assert examine_greys(cv2.GaussianBlur(disc(radius), (0, 0), blur)) == Greys(soft=True)
    classes = np.random.default_rng(seed).integers(0, 256, (24, 24), np.uint8)
    assert not examine_greys(classes.repeat(side, 0).repeat(side, 1)).soft


def test_alpha_does_not_replace_classes(tmp_path):
    one = STRIPES * (STRIPES == 2)
    masks = [np.dstack([labels, np.uint8(255) * (labels > 0)]) for labels in (STRIPES, one)]
    assert_labels(task_on(tmp_path, masks), "train", [STRIPES, one])


def test_a_colour_on_a_transparent_ground():
    soft = disc()
    over_black = np.dstack([np.uint8(RED) * (soft[..., None] > 0), soft])
    np.testing.assert_array_equal(labels_by_colour(Raster(over_black), [BLACK, RED]), soft > 127)
    over_black[..., 0] = 255
    with pytest.raises(InputError, match="shape only in alpha"):
        labels_by_colour(Raster(over_black), [BLACK, RED])


USUAL = paletted(STRIPES, [BLACK, RED, GREEN])
SWAPPED = paletted(np.uint8([0, 2, 1])[STRIPES], [BLACK, GREEN, RED])


@pytest.mark.parametrize("is_in_val", [False, True])
def test_palettes_that_disagree_are_refused_until_a_table_is_given(tmp_path, is_in_val):
    splits = ([USUAL], [SWAPPED]) if is_in_val else ([USUAL, SWAPPED], [USUAL])
    with pytest.raises(InputError, match=r"\.png numbers #\w+ as \d, but .*colours\.csv"):
        task_on(tmp_path, *splits)
    (tmp_path / "colours.csv").write_text("ground,0,0,0\nred,255,0,0\ngreen,0,255,0")
    task = task_on(tmp_path, *splits)
    assert_labels(task, "train", [STRIPES] * len(splits[0]))
    assert_labels(task, "val", [STRIPES])


def test_shapes_in_a_palettes_alpha_must_agree_too(tmp_path):
    masks = [paletted(STRIPES % 2, [BLACK] * 2), paletted(1 - STRIPES % 2, [BLACK] * 2)]
    for index, mask in enumerate(masks):
        mask.info["transparency"] = index
    with pytest.raises(InputError, match="numbers transparency as 0, but"):
        task_on(tmp_path, masks)


def test_short_palettes_and_repeated_colours_agree(tmp_path):
    masks = [paletted(STRIPES, [BLACK, RED, RED]), paletted(STRIPES % 2, [BLACK, RED]), STRIPES]
    assert_labels(task_on(tmp_path, masks), "train", [STRIPES, STRIPES % 2, STRIPES])


def test_vocs_class_masks_are_read_by_colour_or_refused(tmp_path):
    (tmp_path / "ImageSets/Segmentation").mkdir(parents=True)
    for n, (split, mask) in enumerate((("train", USUAL), ("val", SWAPPED))):
        (tmp_path / f"ImageSets/Segmentation/{split}.txt").write_text(split)
        save(STRIPES + 99 * n, tmp_path / f"JPEGImages/{split}.jpg")
        save(STRIPES, tmp_path / f"SegmentationObject/{split}.png")
        save(mask, tmp_path / f"SegmentationClass/{split}.png")
    config = coco.tiny_config({"data.path": tmp_path})
    with pytest.raises(InputError, match=r"train\.png numbers #ff0000 as 1, but .*val\.png"):
        runs.prepare_task(config)
    (tmp_path / "labelmap.txt").write_text("background:0,0,0::\nred:255,0,0::\ngreen:0,255,0::")
    task = runs.prepare_task(config)
    assert [task.class_names[n] for n in task.data("val")[0].classes] == ["red", "green"]
    for mask, cause in ((disc(), "has soft"), (disc() // 255 * 255, "is black and white")):
        save(mask, tmp_path / "SegmentationObject/val.png")
        with pytest.raises(InputError, match=rf"val\.png {cause}"):
            runs.prepare_task(config)


@pytest.mark.parametrize(
    ("names", "options", "row"),
    [
        ("sky,road,Void", {"ignore_label": 2}, "2 Void"),
        ("_background_,cat,dog", {"ignore_label": 0}, "0 _background_"),
        ("sky,road,car", {"ignore_label": 1, "ignore_class": "road"}, "1 road"),
    ],
)
def test_inspect_says_which_class_is_ignored(tmp_path, names, options, row):
    lines = survey.describe(task_on(tmp_path, [STRIPES], class_names=names, **options)).split("\n")
    (line,) = (line for line in lines if "ignored by data.ignore_label: its 768 pixels" in line)
    assert line.startswith(row)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("sky,road,car", {"ignore_label": 1}, "is the listed class 'road'"),
        ("sky,road,car", {"ignore_label": 3, "reduce_zero_label": True}, "listed class 'car'"),
        (",".join(f"c{n}" for n in range(256)), {}, "is the listed class 'c255'"),
        ("void,road,car", {"reduce_zero_label": True}, "the name before its own"),
    ],
    ids=range(4),
)
def test_no_listed_class_vanishes_unasked(tmp_path, names, options, message):
    with pytest.raises(InputError, match=message):
        task_on(tmp_path, [STRIPES], class_names=names, **options)
