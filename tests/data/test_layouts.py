"""Published layouts, undivided folders, colour and binary masks, and 16-bit images."""

import io
import shutil
import unicodedata

import cv2
import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from freqjax import runs
from freqjax.data.instance.masks import decode_rle
from freqjax.data.intensity import measure_range, to_8_bits
from tests import coco, folders, pairs
from tests.reopen import job_of, reopened

COLOURS = np.array([(200, 0, 0), (0, 0, 0), (7, 128, 255)], np.uint8)


def task_on(root, helper=folders, **overrides):
    return runs.prepare_task(helper.tiny_config({"data.path": root} | overrides))


def labels_of(task, split="val"):
    data = task.data(split)
    return [data[n].labels.tolist() for n in range(len(data))]


def rewrite(files, change):
    for path in files:
        Image.fromarray(change(np.asarray(Image.open(path)))).save(path)


@pytest.fixture
def root(tmp_path):
    return folders.write_folder(tmp_path / "data")


@pytest.mark.parametrize("undivided", [False, True])
def test_without_a_validation_split_one_is_held_out(root, undivided):
    for kind in ("images", "masks"):
        shutil.rmtree(root / kind / "val")
        if undivided:
            (root / kind / "train").rename(root / "moved")
            (root / kind).rmdir()
            (root / "moved").rename(root / kind)
    task = task_on(root)
    train, val = task.data("train").names, task.data("val").names
    assert (len(train), len(val), len({*train, *val})) == (5, 1, 6)
    assert job_of(task_on(root, seed=3)).facts == job_of(task).facts
    assert reopened(task).data("val").names == val


def test_names_pair_up_across_case_accents_and_endings(root):
    expected = labels_of(task_on(root))
    (root / "images/val/val0.png").rename(
        root / "images/val" / unicodedata.normalize("NFD", "val0 é.v2.PNG")
    )
    (root / "masks/val/val0.png").rename(root / "masks/val/val0 é.v2.Png")
    (root / "masks/val/val1.png").rename(root / "masks/val/val1_mask.png")
    assert labels_of(task_on(root)) == expected


def test_the_problems_of_both_splits_are_listed_together(root):
    (root / "masks/train/train0.png").unlink()
    (root / "images/train/train1.png").write_text("no image")
    Image.new("L", (3, 3)).save(root / "masks/train/train2.png")
    Image.new("L", (32, 24), 9).save(root / "masks/val/val0.png")
    with pytest.raises(
        ValueError,
        match=r"(?s)train0.png has no mask.*train1.png is not.*train2.png is 3x3.*"
        r"9 in 1 masks.*val0",
    ):
        task_on(root)


@pytest.mark.parametrize(
    ("name", "text", "mode"),
    [
        (
            "colours.csv",
            "\ufeffname,r,g,b\r\nred,200,0,0\r\n\r\ngreen, 0, 0, 0\r\nblue,7,128,255",
            "RGB",
        ),
        ("colors.csv", 'Name;Colour\nred;#C80000\n"green";#000000\nblue;#0780ff\n;;', "RGBA"),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nred:200,0,0::\ngreen:0,0,0::\nblue:7,128,255::",
            "P",
        ),
    ],
)
def test_colour_masks_with_a_table_equal_index_masks(root, name, text, mode):
    masks = list(root.glob("masks/*/*.png"))
    rewrite(masks, lambda labels: labels % 255)
    expected = labels_of(task_on(root))
    for path in masks:
        coloured = Image.fromarray(COLOURS[np.asarray(Image.open(path))])
        (coloured.quantize(8) if mode == "P" else coloured.convert(mode)).save(path)
    (root / name).write_text(text)
    assert labels_of(task := task_on(root)) == expected
    assert task.class_names == ("red", "green", "blue")
    (root / name).write_text(text.replace("200", "201").replace("C8", "C9"))
    with pytest.raises(
        ValueError, match=r"train0\.png has \d+ pixels of unlisted colours, such as \[200, 0, 0\]"
    ):
        task_on(root)


def test_masks_of_0_and_255_are_two_classes_and_a_mixture_is_refused(root):
    (root / "classes.txt").unlink()
    masks = sorted(root.glob("masks/*/*.png"))
    rewrite(masks, lambda labels: np.uint8(labels == 1))
    expected = labels_of(task_on(root))
    for some in (masks[-3:], masks[:2]):
        rewrite(some, lambda labels: 255 * labels)
        with pytest.raises(ValueError, match=r"ignored 255 in \d masks.*foreground"):
            task_on(root)
    rewrite(masks[2:-3], lambda labels: 255 * labels)
    task = task_on(root)
    assert (labels_of(task), task.class_names) == (expected, ("0", "1"))
    assert labels_of(reopened(task)) == expected


@pytest.mark.parametrize("helper", [folders, coco, pairs])
def test_12_bit_images_keep_their_values_unless_a_range_is_given(tmp_path, helper):
    def first_image(task):
        example = task.data("val")[0]
        return example.source if helper is pairs else example.image

    expected = first_image(task_on(helper.write_folder(tmp_path), helper))
    for path in (path for path in tmp_path.rglob("*.png") if "masks" not in path.parts):
        cv2.imwrite(path, cv2.imread(path).astype(np.uint16) * 16)
    np.testing.assert_array_equal(first_image(task_on(tmp_path, helper)), expected * np.uint16(16))
    scaled = task_on(tmp_path, helper, **{"data.intensity_range": "0,4095"})
    np.testing.assert_array_equal(first_image(scaled), expected)


@settings(max_examples=50)
@given(st.integers(0, 2**16 - 2), st.integers(128, 2**16 - 1))
def test_a_measured_range_uses_much_of_the_eight_bits(low, width):
    levels = np.array([low, min(low + width, 2**16 - 1)], np.uint16)
    darkest, brightest = to_8_bits(levels, measure_range([(), tuple(levels)]))
    assert int(brightest) - int(darkest) >= 63


def test_cityscapes_gives_train_ids_and_instances(tmp_path):
    numbers = np.repeat([[7, 4, 24, 26000, 26001, 29000, 33005, 0]], 8, axis=0).astype(np.uint16)
    for split in ("train", "val"):
        files = {
            f"leftImg8bit/{split}/ulm/ulm_1_leftImg8bit.png": np.zeros((8, 8, 3), np.uint8),
            f"gtFine/{split}/ulm/ulm_1_gtFine_instanceIds.png": numbers,
            f"gtFine/{split}/ulm/ulm_1_gtFine_labelIds.png": np.uint8(
                np.where(numbers < 1000, numbers, numbers // 1000)
            ),
        }
        for name, array in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / name)
        (tmp_path / f"gtFine/{split}/ulm/ulm_1_gtFine_polygons.json").write_text("{}")
    task = task_on(tmp_path)
    assert (labels_of(task)[0][0], len(task.class_names)) == ([0, -1, 11, 13, 13, -1, 18, -1], 19)
    task = task_on(tmp_path, coco)
    data = task.data("val")
    assert [task.class_names[n] for n in data[0].classes] == ["car", "car", "bicycle"]
    found = [
        (entry["category_id"], entry["iscrowd"], entry["bbox"][0])
        for entry in data.annotations(data[0])
    ]
    assert (found, len(task.class_names)) == ([(24, 1, 2), (26, 0, 3), (26, 0, 4), (33, 0, 6)], 8)


@pytest.mark.parametrize(
    ("folder", "sizes"), [("voc", (209, 52)), ("formats/voc/VOCdevkit/VOC2012", (2, 2))]
)
def test_pascal_voc(real_data, folder, sizes):
    task = task_on(real_data / folder)
    assert (len(task.data("train")), len(task.data("val"))) == sizes
    assert (task.class_names[0], task.class_names[15], len(task.class_names)) == (
        "background",
        "person",
        21,
    )


@pytest.mark.parametrize(
    ("listing", "line"),
    [("trainaug", "{0}"), ("train_aug", "/JPEGImages/{0}.jpg /SegmentationClassAug/{0}.png")],
)
def test_sbds_masks_come_before_vocs_own(tmp_path, listing, line):
    root = tmp_path / "VOC2012"
    files = {"SegmentationClass/a.png": 1, "SegmentationClass/b.png": 2}
    files |= {"SegmentationClassAug/b.png": 3, "SegmentationClassAug/c.png": 4}
    for name, value in (files | {f"JPEGImages/{n}.jpg": 0 for n in "abc"}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1), value).save(root / name)
    (root / "ImageSets/Segmentation").mkdir(parents=True)
    (root / f"ImageSets/Segmentation/{listing}.txt").write_text("\n".join(map(line.format, "abc")))
    task = task_on(root, **{"data.train_split": "trainaug", "data.val_split": ""})
    assert labels_of(task, "trainaug") == [[[1]], [[3]], [[4]]]


def test_pascal_vocs_instances_make_up_its_class_masks(real_data):
    objects, pixels = (
        task_on(real_data / "voc", helper, **{"data.train_split": "val"}).data("val")
        for helper in (coco, folders)
    )
    for n in range(len(pixels)):
        painted = sum(
            e["category_id"] * decode_rle(e["segmentation"])
            for e in objects.annotations(objects[n])
        )
        assert (painted != pixels[n].labels.clip(0)).mean() < 0.01


def test_ade20k_counts_its_classes_from_one(real_data):
    task = task_on(real_data / "formats/ade20k")
    assert (task.class_names[:2], len(task.class_names)) == (("wall", "building"), 150)
    example = task.data("val")[0]
    mask = Image.open(example.name.replace("/images/", "/annotations/").replace(".jpg", ".png"))
    np.testing.assert_array_equal(example.labels, np.asarray(mask, int) - 1)


class Bands(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "photo": tfds.features.Image(),
            "picture": tfds.features.Image(shape=(None, None, 1)),
            "array": tfds.features.Tensor(shape=(24, 32), dtype=np.int32),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(), "validation": self._generate_examples()}

    def _generate_examples(self):
        image, mask = (self.root / kind / "val/val0.png" for kind in ("images", "masks"))
        files = {"photo": io.BytesIO(image.read_bytes()), "picture": io.BytesIO(mask.read_bytes())}
        yield 0, files | {"array": np.asarray(Image.open(mask), np.int32)}


def test_a_tfds_data_set_by_name(root, tmp_path):
    builder = Bands(data_dir=tmp_path / "tfds", file_format="array_record")
    builder.root = root
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    options = {"data.cache_dir": tmp_path / "tfds", "data.image_key": "photo"}
    for key in ("picture", "array"):
        task = task_on("tfds:bands", **options, **{"data.mask_key": key})
        assert labels_of(task) == labels_of(task_on(root))[:1]
    with pytest.raises(ValueError, match=r"data\.mask_key is 'mask'; choose one of .*'picture'"):
        task_on("tfds:bands", **options)
