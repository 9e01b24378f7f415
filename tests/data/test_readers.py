"""What is particular to each format, and data that is in none."""

import base64
import io
import json
import shlex

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw

from benchmarks.exports import EXPORTS, save
from freqjax.data.decoding import decode_samples
from freqjax.data.formats import conversion, json_stream
from freqjax.data.formats.classes import read_classes
from freqjax.data.instance.masks import Runs
from freqjax.data.labels import labels_of
from freqjax.data.semantic.layout import find_layout
from tests.exports import labels_in, objects_in, open_task

PHOTO = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
MASK = np.pad(np.ones((8, 8), np.uint8), [(4, 4), (2, 14)])


def write(root, files):
    for name, content in files.items():
        save(root / name, content)
    return root


def scan(root, split="train", globs=("", "")):
    return find_layout(root, globs=globs).find_training(split).scan()


def encoded(pixels, *arguments, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def coco_file(*names):
    images = [{"id": n, "file_name": name} for n, name in enumerate(names)]
    return {"images": images, "annotations": [], "categories": [{"id": 1, "name": "a"}]}


@pytest.mark.parametrize(
    ("annotations", "written", "image"),
    [
        ("result.json", "images\\7/a.png", "images/a.png"),
        ("result.json", "/data/local-files/?d=set/a%20b.png", "images/a b.png"),
        ("annotations/instances_default.json", "C:\\old\\A.PNG", "images/default/a.png"),
        ("result.json", "s3://bucket/a.png?version=2", "images/a.png"),
        ("labels.json", "a.png", "data/a.png"),
        ("annotations/train.json", "/gone/two/a.png", "photos/two/a.png"),
    ],
)
def test_coco_finds_an_image_whose_path_no_longer_holds(tmp_path, annotations, written, image):
    write(tmp_path, {annotations: coco_file(written), image: PHOTO})
    if "two" in image:
        write(tmp_path, {"photos/one/a.png": PHOTO})
    assert [record.image for record in scan(tmp_path).records] == [tmp_path / image]


def test_coco_refuses_to_choose_between_images(tmp_path):
    write(tmp_path, dict.fromkeys(("x/a.png", "y/a.png", "x/b.png"), PHOTO))
    write(tmp_path, {"coco.json": coco_file("old/a.png", "1/b.png", "2/b.png")})
    with pytest.raises(ValueError, match=r"old/a\.png could be .*x/a\.png or .*y/a\.png") as error:
        open_task(tmp_path, "instance")
    assert str(error.value).count("another image could both be") == 2


def test_coco_categories_are_matched_by_name_across_splits(tmp_path):
    written = EXPORTS["coco"].written(tmp_path, train=1, val=1)
    path = tmp_path / "annotations/instances_val.json"
    path.write_text(path.read_text().replace('id": 9', 'id": 11'))
    labels = open_task(tmp_path, "semantic", val_split="val").data("val")[0].labels
    np.testing.assert_array_equal(labels, next(written.scenes("val")).labels)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)


@settings(max_examples=60)
@given(
    st.dictionaries(st.text(max_size=2), JSON_VALUES), st.integers(1, 9), st.sampled_from([None, 1])
)
def test_streamed_json_equals_json_read_whole(content, block, indent):
    def read(text):
        lists = json_stream.lists_in(io.StringIO(text))
        return {key: [value for value, _ in entries] for key, entries in lists}

    text = json.dumps(content, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_BLOCK", block)
        assert read(text) == {key: x for key, x in content.items() if isinstance(x, list)}
        with pytest.raises(ValueError, match="line"):
            read(text[:-1])


@settings(max_examples=40)
@given(st.lists(st.tuples(arrays(bool, (3, 4)), st.integers(1, 3)), max_size=4))
def test_the_smaller_of_overlapping_objects_is_on_top(objects):
    expected = np.zeros((3, 4), int)
    for mask, label in sorted(objects, key=lambda x: (-x[0].sum(), x[1])):
        expected[mask] = label
    given = [({"category_id": label}, Runs.of_array(mask)) for mask, label in objects]
    np.testing.assert_array_equal(conversion.paint(given, (3, 4), {1: 1, 2: 2, 3: 3}), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 .5 .5 .2 .2", "line 1, is a box and not a polygon"),
        ("0 0,1 0,1 0,5 0,1 0,5 0,5", "line 1, must hold .* decimal points"),
        ("0 1 1 9 1 9 9", "line 1, has a point far outside"),
        ("2 .1 .1 .5 .1 .5 .5", "line 1 .* has the unlisted category_id 2"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, message):
    EXPORTS["yolo"].written(tmp_path, train=1)
    write(tmp_path, {"labels/train/t000000.txt": line})
    with pytest.raises(ValueError, match=message):
        open_task(tmp_path, "instance")


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "path: D:\\old\ntrain: D:\\old\\images\\train\nnames: {0: no, 1: '7'}"},
        {
            "data.yaml": "path: .\nTrain: Train.txt\nnames:\n  - no\n  - 7",
            "Train.txt": "data/images/train/a.png",
        },
        {"classes.txt": "no\n7"},
    ],
)
def test_yolo_as_other_tools_list_it(tmp_path, files):
    write(tmp_path, files | {"images/train/a.png": PHOTO, "labels/train/a.txt": ""})
    contents = scan(tmp_path)
    assert [record.image for record in contents.records] == [tmp_path / "images/train/a.png"]
    assert contents.categories == {0: "no", 1: "7"}


def test_labelmes_groups_masks_ignored_regions_and_embedded_images(tmp_path):
    def shape(label, kind, *points, **fields):
        return {"label": label, "shape_type": kind, "points": points, **fields}

    patch = base64.b64encode(encoded(np.full((2, 3), 255, np.uint8), "PNG")).decode()
    shapes = [
        shape("a", "rectangle", (4, 4), (0, 0), group_id=0),
        shape("a\N{NO-BREAK SPACE}", "mask", (8, 1), (10, 2), group_id=0, mask=patch),
        shape("b", "rectangle", (12, 0), (14, 2)),
        shape("__ignore__", "rectangle", (0, 8), (24, 16)),
    ]
    image = base64.b64encode(encoded(PHOTO, "PNG")).decode()
    write(tmp_path, {"a.json": {"shapes": shapes, "imagePath": "a.json", "imageData": image}})
    assert objects_in(open_task(tmp_path, "instance")) == [[("a", 22), ("b", 4)]]
    expected = np.zeros((16, 24), int)
    expected[:4, :4], expected[1:3, 8:11], expected[:2, 12:14], expected[8:] = 1, 1, 2, -1
    assert labels_in(open_task(tmp_path, "semantic")) == [expected.tolist()]


def test_the_border_of_a_pets_trimap_is_ignored(tmp_path):
    trimap = np.tile(np.uint8([1, 2, 3]), (16, 8))
    write(tmp_path, {"images/a.jpg": PHOTO, "annotations/trimaps/a.png": trimap})
    assert labels_in(open_task(tmp_path, "semantic"))[0][0][:3] == [1, 0, -1]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i2", "i4", "u4", "i8", "f4", "f8"])
def test_a_mask_may_have_any_type_that_holds_whole_numbers(dtype):
    for save_as in (np.save, lambda file, x: tifffile.imwrite(file, x, photometric="minisblack")):
        save_as(file := io.BytesIO(), MASK.astype(dtype))
        np.testing.assert_array_equal(labels_of(decode_samples(file.getvalue())), MASK)


def test_a_mask_of_fractions_is_refused():
    with pytest.raises(ValueError, match=r"must hold whole numbers.*0\.5"):
        labels_of(decode_samples(encoded(MASK * np.float32(0.5), "TIFF")))


@pytest.mark.parametrize("quality", [50, 75, 95])
def test_a_jpeg_mask_must_be_black_and_white(quality):
    ImageDraw.Draw(disc := Image.new("L", (64, 48))).ellipse((5, 3, 50, 41), fill=255)
    mask = np.array(disc)
    np.testing.assert_array_equal(
        labels_of(decode_samples(encoded(mask, "JPEG", quality=quality))), mask
    )
    for other in (mask // 255, np.where(mask, mask, 128)):
        with pytest.raises(ValueError, match="not plain black and white"):
            labels_of(decode_samples(encoded(other, "JPEG", quality=95)))


@pytest.mark.filterwarnings("error")
def test_geotiffs_are_read_without_a_warning(tmp_path, capfd, caplog):
    geo_tags = [(33550, "d", 3, (10, 10, 0)), (34735, "H", 4, (1, 1, 0, 0)), (42113, "s", 0, "-1")]
    bands = np.random.default_rng(0).integers(1, 9000, (16, 24, 6), np.int16)
    labels = np.where(np.eye(16, 24), -1, np.int16(MASK))
    for name, values in (("images", bands), ("masks", labels)):
        (tmp_path / name).mkdir()
        options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "lzw"}
        tifffile.imwrite(tmp_path / name / "a.tif", values, extratags=geo_tags, **options)
        write(tmp_path / name, {"a.tif.aux.xml": "<PAMDataset/>", "a.tfw": "10"})
    example = open_task(tmp_path, "semantic").data("train")[0]
    np.testing.assert_array_equal(example.image, bands)
    np.testing.assert_array_equal(example.labels, labels)
    assert capfd.readouterr().err == ""
    assert not [record for record in caplog.records if record.levelname != "INFO"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/{n}.jpg", "{split}annot/{n}.png"),
        ("{split}_images/img_{n}.jpg", "{split}_gt/seg_{n}.png"),
        ("images/{split}/{n}_training.jpg", "masks/{split}/{n}_manual1.png"),
        ("{split}/photo{n}.png", "{split}/truth{n}.png"),
        ("it's [new]/{split}/{n}.jpg", "truth [old]/{split}/{n}.png"),
    ],
)
def test_the_suggested_patterns_read_an_unknown_layout(tmp_path, image, mask):
    numbers = {"train": (21, 32), "val": (43, 54)}
    for split, own in numbers.items():
        for name, pixels in ((image, PHOTO), (mask, MASK)):
            write(tmp_path, {name.format(split=split, n=n): pixels for n in own})
    with pytest.raises(ValueError, match="their masks, add ") as error:
        scan(tmp_path)
    globs = tuple(x.partition("=")[2] for x in shlex.split(str(error.value).partition(" add ")[2]))
    for split, own in numbers.items():
        assert [(x.image, x.mask) for x in scan(tmp_path, split, globs).records] == [
            (tmp_path / image.format(split=split, n=n), tmp_path / mask.format(split=split, n=n))
            for n in own
        ]


@pytest.mark.parametrize("name", ["pets", "mmsegmentation", "yolo"])
def test_data_is_found_in_the_one_folder_that_an_archive_unpacks_into(tmp_path, name):
    written = EXPORTS[name].written(tmp_path / "export", train=1)
    write(tmp_path, {"export.zip": "", "__MACOSX/._export": ""})
    assert open_task(tmp_path, "semantic").class_names == ("background", *written.classes)


@pytest.mark.parametrize(
    ("image", "mask"),
    [("1_sat.jpg", "1_mask.png"), ("1_img.png", "1_masks.png"), ("a/1.jpg", "a/1.png")],
)
def test_masks_beside_their_images(tmp_path, image, mask):
    (record,) = scan(write(tmp_path, {image: PHOTO, mask: MASK})).records
    assert (record.image, record.mask) == (tmp_path / image, tmp_path / mask)


@pytest.mark.parametrize("mask", ["a_1/{}.png", "a_1_{}.png", "a_1_mask_{}.png"])
def test_a_mask_for_each_object(tmp_path, mask, caplog):
    write(tmp_path / "masks", {mask.format(0): MASK, mask.format(1): MASK[:, ::-1] * 255})
    write(tmp_path, {"images/a_1.jpg": PHOTO})
    assert objects_in(open_task(tmp_path, "instance")) == [[("object", 64), ("object", 64)]]
    assert labels_in(open_task(tmp_path, "semantic")) == [(MASK | MASK[:, ::-1]).tolist()]
    assert "objects of one class" in caplog.text


def test_a_mask_of_classes_is_not_taken_for_one_object(tmp_path):
    write(tmp_path, {"images/a.jpg": PHOTO, "masks/a_1.png": MASK + 2 * MASK[:, ::-1]})
    with pytest.raises(ValueError, match=r"a_1\.png holds several values"):
        open_task(tmp_path, "semantic")


@pytest.mark.parametrize(
    "text",
    [
        "id,B,G,R,Class name\n0,0,0,0,sky\n1,3,2,1,tall tree",
        'sep=;\nname;red;green;blue;\n"sky";0,0;0;0;\n;;;;\ntall tree;1;2.0;3;a note',
    ],
)
def test_a_colour_tables_columns_go_by_its_header(tmp_path, text):
    fields = read_classes(write(tmp_path, {"colours.csv": text}))
    assert fields == {"class_names": ("sky", "tall tree"), "colours": ((0, 0, 0), (1, 2, 3))}


def test_vocs_grey_is_a_colour_too(tmp_path):
    car = np.dstack([MASK * 128] * 3)
    write(tmp_path / "VOC2012", {"JPEGImages/a.jpg": PHOTO, "SegmentationClass/a.png": car})
    assert labels_in(open_task(tmp_path, "semantic")) == [(MASK * 7).tolist()]


def test_labelmes_files_may_have_been_moved_apart_from_their_images(tmp_path):
    content = {"shapes": [], "imagePath": "a.png"}
    write(tmp_path, {"images/a.png": PHOTO, "labels/a.json": content})
    assert [record.image for record in scan(tmp_path).records] == [tmp_path / "images/a.png"]
    write(tmp_path, {"images/a.json": content})
    assert scan(tmp_path).problems == [
        f"{tmp_path}/labels/a.json has no image; put a.png beside it"
    ]


def test_a_further_wildcard_gives_each_object_a_mask(tmp_path):
    write(tmp_path, {"a.jpg": PHOTO, "gt/a-1.png": MASK, "gt/a-2.png": MASK[:, ::-1] * 255})
    task = open_task(tmp_path, "instance", image_glob="*.jpg", mask_glob="gt/*-*.png")
    assert objects_in(task) == [[("object", 64), ("object", 64)]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": PHOTO, "a.xml": "<a/>"}, r"1 \.png, 1 \.xml, such as a\.png\n.* is PASCAL VOC"),
        ({"a.png": PHOTO, "via.json": "{}"}, "nearest layout is COCO JSON"),
        ({"images/a.png": PHOTO, "labels/a.txt": "0"}, r"nearest layout is YOLO.*data\.yaml"),
        ({"train/a.png": PHOTO}, r"train/: 1 \.png(?s:.*)no files pair up"),
        ({"data.zip": ""}, "Unpack that first"),
        (
            {"v1/train/images/a.png": PHOTO, "v1/train/masks/a.png": MASK, "v2/notes.md": ""},
            "folders of images and masks, in .*v1. Set data.path",
        ),
    ],
)
def test_an_unknown_folder_is_described_with_the_nearest_layout(tmp_path, files, message):
    with pytest.raises(ValueError, match=message):
        find_layout(write(tmp_path, files))
