"""What the features of TFDS's own data sets mean, and which sets lack the labels for a task."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from freqjax.data import published
from freqjax.data.decoding import decode_samples
from freqjax.data.images import encode_mask
from freqjax.data.labels import pack
from freqjax.data.tfds.dataset import Dataset
from freqjax.data.tfds.features import Example, mask_values
from freqjax.errors import InputError

DEFAULT_CONFIGS = {"cityscapes": "semantic_segmentation", "coco": "2017_panoptic"}
BUILD_FLAGS = {"lvis": ["--beam_pipeline_options=runner=FnApiRunner"]}
SPLIT_ALIASES = {"scene_parse150": {"validation": "test"}}

_VOID = 255
_SCENE_PARSE_CLASSES = 100

_BOXES_ONLY = "has boxes, but no masks."
_VOC = f"{_BOXES_ONLY} Unpack PASCAL VOC's own archive, and set data.path to its VOCdevkit."
_COCO = (
    f"{_BOXES_ONLY} Use tfds:coco/2017_panoptic, which has them. Or set data.path to a folder with "
    "COCO's own train2017, val2017 and annotations."
)
_STEREO = "has disparities, but no labels. Use tfds:cityscapes/semantic_segmentation."
_NO_PAIRS = (
    "has no pairs of images with matching keypoints. Set data.path to PF-PASCAL, SPair-71k or a "
    "list of pairs; see docs/correspondence.md."
)
_UNLABELLED = {
    "semantic": {
        **{"voc": _VOC, "coco/2014": _COCO, "coco/2017": _COCO},
        **dict.fromkeys(
            ("cityscapes/stereo_disparity", "cityscapes/stereo_disparity_extra"), _STEREO
        ),
        "scene_parse150": "holds ADE20K's objects of 100 classes, not its masks of 150 classes. "
        "Unpack ADEChallengeData2016.zip, and set data.path to that folder. The objects can be "
        "used for instance segmentation.",
        "lvis": "outlines only some classes in each image, so its other pixels have no known "
        "class. Use it for instance segmentation, or use tfds:coco/2017_panoptic.",
    },
    "instance": {
        **{"voc": _VOC, "coco/2014": _COCO, "coco/2017": _COCO},
        "cityscapes": "has each pixel's class, but not its object. Unpack Cityscapes' own "
        "archives, and set data.path to the folder with leftImg8bit and gtFine.",
    },
    "correspondence": dict.fromkeys(
        (
            *("caltech_birds2011", "cityscapes", "coco", "lvis"),
            *("oxford_iiit_pet", "scene_parse150", "voc"),
        ),
        _NO_PAIRS,
    ),
}


def refuse_unlabelled(name: str, task: str) -> None:
    """Raises if the catalogue's NAME[/CONFIG] is known to lack this task's labels."""
    reasons = _UNLABELLED[task]
    if reason := reasons.get(name) or reasons.get(name.partition("/")[0]):
        raise InputError(f"TFDS's {name} {reason}")


@dataclasses.dataclass(frozen=True)
class ClassMasks:
    """How to get the labels for semantic segmentation.

    Attributes:
        image_key: The image's feature.
        read: Gives an example's encoded mask.
        class_names: If the data set has any.
        values: The class of each mask value, -1 for void, where that is not the value itself.
    """

    image_key: str
    read: Callable[[Example], bytes]
    class_names: tuple[str, ...] = ()
    values: Mapping[int, int] = dataclasses.field(default_factory=dict)


# Booleans [H, W], a position among the categories, and any further fields of a COCO annotation.
Object = tuple[np.ndarray, int, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class ObjectMasks:
    """How to get the labels for instance segmentation.

    Attributes:
        read: Gives an example's objects.
        categories: The name of each id that the data set's own annotation files use.
    """

    read: Callable[[Example], Iterator[Object]]
    categories: dict[int, str]


def class_masks(dataset: Dataset) -> ClassMasks | None:
    """Those of a data set from the catalogue; None for any other."""
    if dataset.name == "oxford_iiit_pet" and dataset.has("segmentation_mask"):
        trimap = {1: 1, 2: 0, 3: -1}
        return ClassMasks("image", lambda x: x["segmentation_mask"], ("background", "pet"), trimap)
    if dataset.name == "caltech_birds2011" and dataset.has("segmentation_mask"):
        return ClassMasks("image", lambda x: encode_mask(_bird(x)), ("background", "bird"))
    if dataset.name == "cityscapes" and dataset.has("segmentation_label"):
        values = dict.fromkeys(range(published.CITYSCAPES_RAW_IDS), -1)
        values |= {raw: index for index, raw in enumerate(published.CITYSCAPES_CLASSES)}
        names = tuple(published.CITYSCAPES_CLASSES.values())
        return ClassMasks("image_left", lambda x: x["segmentation_label"], names, values)
    if dataset.name == "coco" and dataset.has("panoptic_image"):
        names = dataset.features["panoptic_objects/label"].class_names
        return ClassMasks("image", _panoptic_classes, names, {_VOID: -1})
    return None


def object_masks(dataset: Dataset) -> ObjectMasks | None:
    """Those of a data set from the catalogue; None for any other."""
    if dataset.name == "oxford_iiit_pet" and dataset.has("segmentation_mask"):
        return ObjectMasks(functools.partial(_one_object, _pet), {1: "pet"})
    if dataset.name == "caltech_birds2011" and dataset.has("segmentation_mask"):
        return ObjectMasks(functools.partial(_one_object, _bird), {1: "bird"})
    if dataset.name == "coco" and dataset.has("panoptic_image"):
        names = dataset.features["panoptic_objects/label"].class_names  # The things come first.
        return ObjectMasks(_panoptic_things, dict(zip(published.COCO_CLASSES, names, strict=False)))
    if dataset.name == "lvis" and dataset.has("objects/segmentation"):
        names = dataset.features["objects/label"].class_names
        return ObjectMasks(_lvis_objects, dict(enumerate(names, start=1)))
    if dataset.name == "scene_parse150" and dataset.has("annotation"):
        return ObjectMasks(_scene_objects, {n + 1: str(n + 1) for n in range(_SCENE_PARSE_CLASSES)})
    return None


def _pet(example: Example) -> np.ndarray:
    return mask_values(example["segmentation_mask"]) == 1


def _bird(example: Example) -> np.ndarray:
    """The mask is the mean of several people's outlines, so this is their majority."""
    return mask_values(example["segmentation_mask"]) > 127


def _one_object(read: Callable[[Example], np.ndarray], example: Example) -> Iterator[Object]:
    if (mask := read(example)).any():
        yield mask, 0, {}


def _colours(mask: bytes) -> np.ndarray:
    """[H, W, 3]. A PNG of few colours may have been saved with a palette, or as grey."""
    values, palette, _ = decode_samples(mask)
    if palette is not None:
        return palette[values[..., 0], :3]
    return np.broadcast_to(values[..., :3], (*values.shape[:2], 3))


def _segment_ids(example: Example) -> np.ndarray:
    """[H, W]. COCO stores an id with its lowest byte in red."""
    return pack(_colours(example["panoptic_image"])[..., ::-1])


def _panoptic_classes(example: Example) -> bytes:
    ids = _segment_ids(example)
    labels = np.full(ids.shape, _VOID, np.uint8)
    segments = example["panoptic_objects/id"], example["panoptic_objects/label"]
    for segment, label in zip(*segments, strict=True):
        labels[ids == int(segment)] = label
    return encode_mask(labels)


def _panoptic_things(example: Example) -> Iterator[Object]:
    ids = _segment_ids(example)
    columns = (example[f"panoptic_objects/{name}"] for name in ("id", "label", "is_crowd"))
    for segment, label, is_crowd in zip(*columns, strict=True):
        if label < len(published.COCO_CLASSES):
            yield ids == int(segment), int(label), {"iscrowd": int(is_crowd)}


def _lvis_objects(example: Example) -> Iterator[Object]:
    """TFDS draws each polygon with its whole outline, so the stated box and area are the truer."""
    columns = (example[f"objects/{name}"] for name in ("segmentation", "label", "bbox", "area"))
    for encoded, label, box, area in zip(*columns, strict=True):
        mask = mask_values(encoded) > 0
        y0, x0, y1, x1 = (box * np.tile(mask.shape, 2)).round(2).tolist()
        yield mask, int(label), {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": int(area)}


def _scene_objects(example: Example) -> Iterator[Object]:
    """Red is the class, from 1, and green is the object's number."""
    classes, numbers, _ = np.moveaxis(_colours(example["annotation"]), 2, 0)
    codes = classes.astype(np.uint16) << 8 | numbers
    for code in np.unique(codes[classes > 0]).tolist():
        yield codes == code, (code >> 8) - 1, {}
