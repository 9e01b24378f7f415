"""The data sets in TFDS's catalogue that lack a task's labels, and what to use instead."""

from freqjax.errors import InputError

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
_NO_MASKS = {"voc": _VOC, "coco/2014": _COCO, "coco/2017": _COCO}

NAMES = ("caltech_birds2011", "cityscapes", "coco", "lvis", "oxford_iiit_pet", "scene_parse150")

_REASONS = {
    "semantic": {
        **_NO_MASKS,
        "cityscapes/stereo_disparity": _STEREO,
        "cityscapes/stereo_disparity_extra": _STEREO,
        "scene_parse150": "holds ADE20K's objects of 100 classes, not its masks of 150 classes. "
        "Unpack ADEChallengeData2016.zip, and set data.path to that folder. The objects can be "
        "used for instance segmentation.",
    },
    "instance": {
        **_NO_MASKS,
        "cityscapes": "does not tell objects apart. Unpack Cityscapes' own archives, and set "
        "data.path to the folder with leftImg8bit and gtFine.",
    },
    "correspondence": dict.fromkeys((*NAMES, "voc"), _NO_PAIRS),
}


def refuse_unlabelled(name: str, task: str) -> None:
    """Raises if the catalogue's NAME[/CONFIG] is known to lack this task's labels."""
    reasons = _REASONS[task]
    if reason := reasons.get(name) or reasons.get(name.partition("/")[0]):
        raise InputError(f"TFDS's {name} {reason}")
