"""The classes of published data sets, which several readers need."""

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
# The colour of each index. Its bits go to red, green and blue in turn, from their highest bit down.
VOC_COLOURS = tuple(
    tuple(sum((index >> 3 * n + band & 1) << 7 - n for n in range(3)) for band in range(3))
    for index in range(256)
)
PET_CLASSES = ("background", "pet")
PET_VALUES = {0: 2, 1: 1, 2: 0, 3: -1}  # The class of each trimap value. 0 is no class.
# By raw id, in the order of the train ids. Those from 24 up have instances.
CITYSCAPES_CLASSES = {
    **{7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole"},
    **{19: "traffic light", 20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky"},
    **{24: "person", 25: "rider", 26: "car", 27: "truck", 28: "bus", 31: "train"},
    **{32: "motorcycle", 33: "bicycle"},
}
CITYSCAPES_VALUES = dict.fromkeys(range(34), -1) | {x: n for n, x in enumerate(CITYSCAPES_CLASSES)}
CITYSCAPES_THINGS = {raw: name for raw, name in CITYSCAPES_CLASSES.items() if raw >= 24}
_COCO_NAMES = """
    person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
    fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
    bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
    sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket,
    bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange,
    broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed,
    dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven,
    toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush
"""
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
COCO_CLASSES = dict(zip(_COCO_IDS, map(str.strip, _COCO_NAMES.split(",")), strict=True))
