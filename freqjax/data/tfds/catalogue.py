"""What the features of TFDS's own data sets mean."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from freqjax.data import published
from freqjax.data.decoding import decode_samples
from freqjax.data.formats.mask_files import objects_in, one_object
from freqjax.data.formats.records import Annotation, Id, distinct_names
from freqjax.data.images import encode_mask
from freqjax.data.instance.masks import Runs
from freqjax.data.labels import pack
from freqjax.data.tfds.dataset import Dataset
from freqjax.data.tfds.features import Example, mask_values

_VOID = 255
_SCENE_CLASSES = 100
_COCO_IDS = tuple(published.COCO_CLASSES)
_LVIS_WARNINGS = {
    "semantic": "LVIS outlines only some classes in each image. Objects of the other classes are "
    "read as background.",
    "instance": "LVIS is scored here by COCO's rules, which count each unlabelled object that is "
    "found as a mistake. So its AP cannot be compared with published ones.",
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Labels:
    """Where a data set's labels are, and what they mean. It has masks, objects or both.

    Attributes:
        image_key: The image's feature.
        id_key: The feature of the image's id in the published annotations, if any.
        mask: Gives an example's encoded mask.
        objects: Gives an example's objects.
        class_names: The masks' classes, if the data set names them.
        values: The class of each mask value, -1 for void, where that is not the value itself.
        categories: The name of each "category_id" of the objects.
    """

    image_key: str = "image"
    id_key: str = ""
    mask: Callable[[Example], bytes] | None = None
    objects: Callable[[Example], Iterable[Annotation]] | None = None
    class_names: tuple[str, ...] = ()
    values: Mapping[int, int] = dataclasses.field(default_factory=dict)
    categories: Mapping[Id, str] = dataclasses.field(default_factory=dict)


def known_labels(dataset: Dataset) -> Labels | None:
    """Those of a data set from the catalogue; None for any other."""
    if dataset.name == "oxford_iiit_pet" and dataset.has("segmentation_mask"):
        return Labels(
            mask=lambda example: example["segmentation_mask"],
            objects=lambda example: one_object(mask_values(example["segmentation_mask"]) == 1),
            class_names=published.PET_CLASSES,
            values=published.PET_VALUES,
            categories={1: published.PET_CLASSES[1]},
        )
    if dataset.name == "caltech_birds2011" and dataset.has("segmentation_mask"):
        return Labels(
            mask=lambda example: encode_mask(_bird(example)),
            objects=lambda example: one_object(_bird(example)),
            class_names=("background", "bird"),
            categories={1: "bird"},
        )
    if dataset.name == "cityscapes" and dataset.has("segmentation_label"):
        return Labels(
            image_key="image_left",
            mask=lambda example: example["segmentation_label"],
            class_names=tuple(published.CITYSCAPES_CLASSES.values()),
            values=published.CITYSCAPES_VALUES,
        )
    if dataset.name == "coco" and dataset.has("panoptic_image"):
        names = dataset.features["panoptic_objects/label"].class_names
        return Labels(
            id_key="image/id",
            mask=_panoptic_classes,
            objects=_panoptic_things,
            class_names=names,
            values={_VOID: -1},
            categories=dict(zip(_COCO_IDS, names, strict=False)),  # The things come first.
        )
    if dataset.name == "lvis" and dataset.has("objects/segmentation"):
        names = dataset.features["objects/label"].class_names
        categories = distinct_names(dict(enumerate(names, start=1)))
        return Labels(id_key="image/id", objects=_lvis_objects, categories=categories)
    if dataset.name == "scene_parse150" and dataset.has("annotation"):
        numbers = range(1, _SCENE_CLASSES + 1)
        return Labels(objects=_scene_objects, categories={n: str(n) for n in numbers})
    return None


@functools.cache
def warn_once(name: str, task: str) -> None:
    """Says what a user of this data set from the catalogue would not expect."""
    if name == "lvis":
        _log.warning(_LVIS_WARNINGS[task])


def _bird(example: Example) -> np.ndarray:
    """[H, W]. The mask is the mean of several people's outlines, so this is their majority."""
    return mask_values(example["segmentation_mask"]) > 127


def _colours(mask: bytes) -> np.ndarray:
    """[H, W, 3]. A PNG of few colours may have been saved with a palette, or as grey."""
    samples = decode_samples(mask)
    if samples.palette is not None:
        return samples.palette[samples.values[..., 0], :3]
    return np.broadcast_to(samples.values[..., :3], (*samples.values.shape[:2], 3))


def _segment_numbers(example: Example) -> np.ndarray:
    """[H, W]: the position of each pixel's segment in the example's list, from 1; 0 for void."""
    ids = pack(_colours(example["panoptic_image"])[..., ::-1])  # Red is the lowest byte.
    listed = np.array([0, *example["panoptic_objects/id"]], ids.dtype)
    order = np.argsort(listed)
    numbers = order.take(np.searchsorted(listed[order], ids), mode="clip")
    return np.where(listed[numbers] == ids, numbers, 0)


def _panoptic_classes(example: Example) -> bytes:
    classes = np.array([_VOID, *example["panoptic_objects/label"]], np.uint8)
    return encode_mask(classes[_segment_numbers(example)])


def _panoptic_things(example: Example) -> Iterator[Annotation]:
    labels, crowds = example["panoptic_objects/label"], example["panoptic_objects/is_crowd"]
    for number, _, entry in objects_in(_segment_numbers(example)):
        if (label := labels[number - 1]) < len(_COCO_IDS):
            yield entry | {"category_id": _COCO_IDS[label], "iscrowd": int(crowds[number - 1])}


def _lvis_objects(example: Example) -> Iterator[Annotation]:
    """TFDS draws each polygon with its whole outline, so the stated box and area are the truer."""
    names = ("id", "segmentation", "label", "bbox", "area")
    columns = (example[f"objects/{name}"] for name in names)
    for number, encoded, label, box, area in zip(*columns, strict=True):
        mask = mask_values(encoded) > 0
        y0, x0, y1, x1 = box * np.tile(mask.shape, 2)
        yield {
            "id": int(number),
            "category_id": int(label) + 1,
            "segmentation": Runs.of_array(mask).rle(),
            "bbox": np.round([x0, y0, x1 - x0, y1 - y0], 2).tolist(),
            "area": int(area),
        }


def _scene_objects(example: Example) -> Iterator[Annotation]:
    """Red is the class, from 1, and green is the object's number."""
    classes, numbers, _ = np.moveaxis(_colours(example["annotation"]), 2, 0)
    codes = np.where(classes > 0, classes.astype(np.uint16) << 8 | numbers, 0)
    for code, _, entry in objects_in(codes):
        yield entry | {"category_id": code >> 8}
