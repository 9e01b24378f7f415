"""The labels that each task reads from TFDS's catalogue, and from a user's own data set."""

import numpy as np
import pytest
from tensorflow_datasets import features as kinds

from freqjax import runs
from freqjax.data import published
from freqjax.data.instance.masks import decode_rle
from freqjax.errors import InputError
from tests import coco, folders, pairs, prepared
from tests.prepared import SIZE, photo, png, stripes

TASKS = {"semantic": folders, "instance": coco, "correspondence": pairs}
GREY = kinds.Image(shape=(None, None, 1))
PETS = kinds.ClassLabel(names=["cat", "dog"])


@pytest.fixture
def write(tmp_path):
    """Each example has the same `labels`, given as (feature, value), and an image of its own."""

    def write(title, labels, image_key="image", **options):
        features = {image_key: kinds.Image()} | {key: x for key, (x, _) in labels.items()}

        def example(n):
            values = {key: x(n) if callable(x) else x for key, (_, x) in labels.items()}
            return {image_key: png(photo(n))} | values

        prepared.write(tmp_path, title, features, example, **options)

    return write


@pytest.fixture
def task_on(tmp_path):
    def task_on(task, name, **options):
        options |= {"path": f"tfds:{name}", "cache_dir": tmp_path}
        config = TASKS[task].tiny_config({f"data.{key}": x for key, x in options.items()})
        return runs.prepare_task(config)

    return task_on


def mask_of(*values):
    return GREY, lambda _: png(stripes(*values))


def assert_labels(task, *values):
    np.testing.assert_array_equal(task.data("train")[1].labels, stripes(*values))


def assert_objects(task, *expected, split="train"):
    """Each is (class name, value in each stripe, whether it is a crowd)."""
    data = task.data(split)
    entries = data.annotations(data[0])
    assert len(entries) == len(expected)
    for entry, (name, values, is_crowd) in zip(entries, expected, strict=True):
        assert (data.categories[entry["category_id"]], entry["iscrowd"]) == (name, is_crowd)
        np.testing.assert_array_equal(decode_rle(entry["segmentation"]), stripes(*values))


def test_oxford_iiit_pet(write, task_on):
    write("oxford_iiit_pet", {"segmentation_mask": mask_of(2, 3, 1)}, splits={"train": [4]})
    task = task_on("semantic", "oxford_iiit_pet")
    assert (task.class_names, len(task.data("val"))) == (("background", "pet"), 1)
    assert task.splits.format == "TFDS oxford_iiit_pet 1.0.0"
    assert_labels(task, 0, -1, 1)
    assert_objects(task_on("instance", "oxford_iiit_pet"), ("pet", (0, 0, 1), 0))
    assert_labels(task_on("semantic", "oxford_iiit_pet", mask_key="segmentation_mask"), 2, 3, 1)


def test_caltech_birds2011(write, task_on):
    write("caltech_birds2011", {"segmentation_mask": mask_of(0, 102, 153, 255)})
    assert_labels(task_on("semantic", "caltech_birds2011"), 0, 0, 1, 1)
    assert_objects(task_on("instance", "caltech_birds2011"), ("bird", (0, 0, 1, 1), 0))


def test_cityscapes(write, task_on):
    labels = {"segmentation_label": mask_of(0, 7, 29, 33)}
    write("cityscapes/semantic_segmentation", labels, "image_left")
    write("cityscapes/stereo_disparity", {"disparity_map": mask_of(1)}, "image_left")
    task = task_on("semantic", "cityscapes")
    assert (len(task.class_names), task.class_names[18]) == (19, "bicycle")
    assert_labels(task, -1, 0, -1, 18)
    with pytest.raises(InputError, match="does not tell objects apart"):
        task_on("instance", "cityscapes")
    with pytest.raises(InputError, match="has disparities"):
        task_on("semantic", "cityscapes/stereo_disparity")


def test_coco_panoptic(write, task_on):
    names = [*published.COCO_CLASSES.values(), *(f"stuff {n}" for n in range(53))]
    ids = stripes(0, 0x030201, 5, 0xFF0000, 77, 9)  # 9 is not listed.
    segment = {"id": np.int64, "label": kinds.ClassLabel(names=names), "is_crowd": np.bool_}
    segments = {"id": [0x030201, 5, 0xFF0000, 77], "label": [79, 132, 0, 0]}
    labels = {
        "image/id": (np.int64, lambda n: 500 + 7 * n),
        "panoptic_image": (
            kinds.Image(),
            lambda _: png(np.stack([ids % 256, ids // 256 % 256, ids // 65536], -1)),
        ),
        "panoptic_objects": (kinds.Sequence(segment), segments | {"is_crowd": [0, 0, 1, 0]}),
    }
    write("coco/2017_panoptic", labels)
    task = task_on("semantic", "coco/2017_panoptic")
    assert task.class_names == tuple(names)
    assert_labels(task, -1, 79, 132, 0, 0, -1)
    task = task_on("instance", "coco/2017_panoptic")
    assert_objects(
        task,
        ("toothbrush", (0, 1, 0, 0, 0, 0), 0),
        ("person", (0, 0, 0, 1, 0, 0), 1),
        ("person", (0, 0, 0, 0, 1, 0), 0),
    )
    assert task.data("train").categories == published.COCO_CLASSES
    assert [task.data("train")[2].id, task.data("val")[0].id] == [514, 521]


def test_lvis(write, task_on):
    fields = {"id": np.int64, "area": np.int64, "bbox": kinds.BBoxFeature()}

    def objects(n):
        first = {"id": 8, "area": 300, "bbox": kinds.BBox(0.0, 0.5, 1.0, 1.0), "label": 1}
        return [first | {"segmentation": png(stripes(0, 255))}] * (n != 2)

    listed = kinds.Sequence(fields | {"label": PETS, "segmentation": GREY})
    write("lvis", {"image/id": (np.int64, lambda n: 30 + n), "objects": (listed, objects)})
    task = task_on("instance", "lvis")
    assert_objects(task, ("dog", (0, 1), 0))
    data = task.data("train")
    expected = {"image_id": 30, "category_id": 2, "bbox": [16, 0, 16, 24], "area": 300}
    assert data.annotations(data[0])[0].items() >= expected.items()
    assert data.labelled.tolist() == [True, True, False]
    assert_labels(task_on("semantic", "lvis"), 0, 2)


def test_scene_parse150_has_objects_but_no_classes(write, task_on):
    colours = np.stack([stripes(0, 7, 7, 100), stripes(0, 1, 2, 3), stripes(0)], -1)
    labels = {"annotation": (kinds.Image(), lambda _: png(colours))}
    write("scene_parse150", labels, splits={"train": [2], "test": [1]})
    expected = ("7", (0, 1, 0, 0), 0), ("7", (0, 0, 1, 0), 0), ("100", (0, 0, 0, 1), 0)
    assert_objects(task_on("instance", "scene_parse150"), *expected, split="val")
    for options in ({}, {"mask_key": "annotation"}):
        with pytest.raises(InputError, match=r"not its masks of 150 .* ADEChallengeData2016"):
            task_on("semantic", "scene_parse150", **options)


@pytest.mark.parametrize("task", ["semantic", "instance"])
@pytest.mark.parametrize(
    ("name", "way"), [("voc/2012", "VOCdevkit"), ("coco/2017", "tfds:coco/2017_panoptic")]
)
def test_boxes_are_refused_whether_or_not_they_are_prepared(write, task_on, task, name, way):
    with pytest.raises(InputError, match=f"has boxes, but no masks.*{way}"):
        task_on(task, name)
    write(name, {"objects": (kinds.Sequence({"label": PETS}), {"label": [0]})})
    with pytest.raises(InputError, match=f"has boxes, but no masks.*{way}"):
        task_on(task, name)


def test_own_masks_may_have_a_name_from_the_catalogue(tmp_path, task_on):
    prepared.write_masks(tmp_path, "voc", format="array_record")
    task = task_on("semantic", "voc")
    assert task.class_names == ("tile", "slate", "sky")
    assert_labels(task, 1, 2)
    assert_objects(task_on("instance", "voc", mask_values="objects"), ("object", (0, 1), 0))


@pytest.mark.parametrize(
    "tensor",
    [
        kinds.Tensor(shape=SIZE, dtype=np.int32),
        kinds.Tensor(shape=(None, SIZE[1]), dtype=np.uint16, encoding="bytes"),
        kinds.Tensor(shape=(None, None), dtype=np.bool_, encoding="zlib"),
    ],
)
def test_images_and_masks_as_arrays(write, task_on, tensor):
    bands = np.random.default_rng(0).normal(size=(*SIZE, 5)).astype(np.float32)
    stack = kinds.Tensor(shape=(None, None, 5), dtype=np.float32, encoding="zlib")
    labels = stripes(1, 0).astype(tensor.np_dtype)
    write("own", {"bands": (stack, lambda n: bands + n), "label": (tensor, labels)})
    task = task_on("semantic", "own", image_key="bands", mask_key="label")
    assert_labels(task, 1, 0)
    np.testing.assert_array_equal(task.data("train")[1].image, bands + 1)
    with pytest.raises(InputError, match=r"data\.mask_key is 'mask'; choose one of .*'label'"):
        task_on("semantic", "own")
    with pytest.raises(InputError, match=r"needs the feature image, and its objects.* It has"):
        task_on("instance", "own")


def test_own_objects_in_a_sequence_feed_both_tasks(write, task_on):
    def objects(_):
        masks = [png(stripes(1, 1, 0)), png(stripes(0, 255, 0))]
        return {"mask": masks, "label": [0, 1], "is_crowd": [False, True]}

    listed = kinds.Sequence({"mask": GREY, "label": PETS, "is_crowd": np.bool_})
    write("own", {"objects": (listed, objects)})
    assert_objects(task_on("instance", "own"), ("cat", (1, 1, 0), 0), ("dog", (0, 1, 0), 1))
    assert_labels(task_on("semantic", "own"), 1, 2, 0)


def test_own_objects_as_arrays_need_names(write, task_on):
    masks = kinds.Tensor(shape=(None, None, None), dtype=np.bool_, encoding="zlib")
    classes = kinds.Tensor(shape=(None,), dtype=np.int32)
    write("own", {"masks": (masks, stripes(0, 1)[None] > 0), "classes": (classes, [1])})
    for task in ("semantic", "instance"):
        with pytest.raises(InputError, match=r"has no names\. Set data\.class_names"):
            task_on(task, "own")
    assert_objects(task_on("instance", "own", class_names="cat,dog"), ("dog", (0, 1), 0))
    with pytest.raises(InputError, match="of train image 0 has the unlisted category_id 1"):
        task_on("instance", "own", class_names="cat")


@pytest.mark.parametrize("format", ["tfrecord", "array_record"])
def test_own_pairs(write, task_on, format):
    points = kinds.Tensor(shape=(None, 2), dtype=np.float32)
    labels = {
        "target": (kinds.Image(), lambda n: png(photo(100 + n))),
        "source_points": (points, [[3, 4], [-1, -1], [9, 8]]),
        "target_points": (points, lambda n: [[5, n], [6, 6], [np.nan, 2]]),
        "class": (PETS, lambda n: n % 2),
    }
    write("own", labels, "source", format=format)
    example = task_on("correspondence", "own").data("train")[1]
    assert (example.pair.points.tolist(), example.pair.category) == ([[3, 4, 5, 1]], "dog")
    np.testing.assert_array_equal([example.source, example.target], [photo(1), photo(101)])
    write("uneven", labels | {"target_points": (points, [[5, 5]])}, "source", format=format)
    with pytest.raises(InputError, match="train pair 0 has 3 source_points but 1 target_points"):
        task_on("correspondence", "uneven")


def test_data_without_pairs_is_refused(tmp_path, task_on):
    prepared.write_masks(tmp_path)
    with pytest.raises(InputError, match=r"needs the images source and target.* It has"):
        task_on("correspondence", "roofs")
    with pytest.raises(InputError, match="has no pairs of images"):
        task_on("correspondence", "caltech_birds2011")
