"""A training step and inference of each model, on a batch that is already on the device.

A shape is (ResNet's depth, B, H, W), and for the detector also the objects in each image.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from benchmarks.baselines import modules, networks
from benchmarks.case import FORWARD, STEP, Case, Shape, Sized, random_variables
from benchmarks.cases.instance import as_rois, draw_boxes
from freqjax import ANCHead, DCTMaskHead, losses, models

_CLASSES, _CATEGORIES, _AUXILIARY = 150, 80, 0.4


def _images(shape: Shape, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((*shape[1:4], 3), np.float32)


def _is_frozen(backbone: models.ResNet) -> Callable[[tuple[str, ...]], bool]:
    return lambda path: path[0] == "backbone" and backbone.is_frozen(path[1:])


def _segmenter(model: models.Segmenter, theirs: Any, shape: Shape, train: bool) -> Case:
    images = _images(shape)
    variables = random_variables(model, images, train=False)
    if not train:
        return Case(
            lambda variables, x: model.apply(variables, x, train=False),
            lambda ops, p, x: theirs(ops, p, x, False),
            fixed=[images],
            variables=variables,
            passes=FORWARD,
        )

    def our_loss(variables: Any, images: jax.Array, labels: jax.Array) -> Any:
        outputs, changed = model.apply(variables, images, train=True, mutable=["batch_stats"])
        return _weighted(losses.segmentation(x, labels)[0] for x in outputs.values()), changed

    def their_loss(ops: Any, p: Any, images: Any, labels: Any) -> Any:
        return _weighted([networks.cross_entropy(x, labels) for x in theirs(ops, p, images, True)])

    labels = np.random.default_rng(0).integers(_CLASSES, size=shape[1:], dtype=np.int32)
    return Case(our_loss, their_loss, (), (images, labels), variables, passes=STEP)


def _weighted(terms: Any) -> Any:
    main, *auxiliary = terms
    return main + _AUXILIARY * sum(auxiliary)


def freqfusion_fpn(shape: Shape, dtype: Any, train: bool) -> Case:
    """Semantic FPN on ADE20K's classes."""
    head = models.FPNHead(_CLASSES, 128, dropout=0, dtype=dtype)
    model = models.Segmenter(models.ResNet(shape[0], dtype=dtype), head, models.FPN(dtype=dtype))
    return _segmenter(model, networks.freqfusion_fpn, shape, train)


def fcn_plus(shape: Shape, dtype: Any, train: bool) -> Case:
    """At stride 8, with the auxiliary head."""
    head = functools.partial(models.FCNHead, _CLASSES, dropout=0, dtype=dtype)
    model = models.Segmenter(
        models.ResNet(shape[0], output_stride=8, grc_stages=(4,), dtype=dtype),
        head(512),
        auxiliary_head=head(256, level=2, num_convs=1, concat_input=False),
    )
    return _segmenter(model, networks.fcn_plus, shape, train)


def dct_mask(shape: Shape, dtype: Any, train: bool) -> Case:
    """The baselines are handed our samples and targets, so they skip matching, top-k and NMS."""
    depth, batch, height, width, objects = shape
    backbone = models.ResNet(depth, frozen_stages=1, frozen_norm=True, dtype=dtype)
    model = models.MaskRCNN(
        backbone,
        models.FPN(fusion="nearest", extra_level="subsample", dtype=dtype),
        models.RPN(dtype=dtype),
        models.BoxHead(_CATEGORIES, dtype=dtype),
        DCTMaskHead(dtype=dtype),
        sampling_ratio=2,
    )
    inputs = [_images(shape), np.tile(np.array([height, width], np.int32), (batch, 1))]
    variables = random_variables(model, *inputs)
    variables["params"]["rpn"]["anchor_deltas"]["kernel"] /= 20  # Proposals stay near anchors.
    variables["params"]["box_head"]["bbox_pred"]["kernel"] /= 20
    if not train:
        return _detection(model, variables, inputs)
    boxes = draw_boxes((batch, objects), height, width)
    masks = np.full((batch, objects, 128, 16), 255, np.uint8)
    inputs += [boxes, np.zeros((batch, objects), np.int32), boxes[..., 0] >= 0, masks, boxes]

    def sample(variables: Any, images: Any, extents: Any, *truth: Any) -> Any:
        key = jax.random.key(0)
        return model.apply(variables, images, extents, models.Truth(*truth), key, method="sample")

    @functools.cache
    def hints() -> list[Any]:
        samples, (rois, mask_rois, anchors) = _with_choices(sample, variables, *inputs)
        rpn, box, mask = (samples[name] for name in ("rpn", "box_head", "dct_mask"))
        return [
            *(as_rois(rois)[box["valid"]], as_rois(mask_rois)[mask["valid"]]),
            mask["targets"][mask["valid"]],
            *(box[name][box["valid"]] for name in ("classes", "target_deltas")),
            *(anchors, rpn["positive"], rpn["target_deltas"]),
        ]

    def their_loss(ops: Any, p: Any, *arrays: Any) -> Any:
        rois, mask_rois, *targets = arrays[len(inputs) :]
        return networks.detector_loss(
            networks.detector(ops, p, arrays[0], rois, mask_rois), *targets
        )

    return Case(
        lambda *arguments: (sum(losses.mask_rcnn(sample(*arguments)).values()), {}),
        their_loss,
        fixed=inputs,
        variables=variables,
        passes=STEP,
        is_frozen=_is_frozen(backbone),
        hints=hints,
    )


def _detection(model: models.MaskRCNN, variables: Any, inputs: list[np.ndarray]) -> Case:
    @functools.cache
    def hints() -> list[np.ndarray]:
        return [
            as_rois(x).reshape(-1, 5) for x in _with_choices(model.apply, variables, *inputs)[1]
        ]

    detect: Callable[..., Any] = model.apply
    return Case(
        lambda *arguments: jax.lax.collapse(detect(*arguments)[1], 0, 2),
        lambda ops, p, images, _, *rois: networks.detector(ops, p, images, *rois),
        fixed=inputs,
        variables=variables,
        passes=FORWARD,
        hints=hints,
    )


def _with_choices(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result, and the boxes that the detector pooled, then the anchors that it trained on."""

    def watched(*arguments: Any) -> Any:
        seen: dict[str, list[Any]] = {"_pool": [], "head_at": []}

        def note(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            if context.method_name in seen:
                seen[context.method_name] += jax.tree.leaves(args[1])
            return method(*args, **kwargs)

        with nn.intercept_methods(note):
            return function(*arguments), seen["_pool"] + seen["head_at"]

    return jax.device_get(jax.jit(watched)(*arguments))


def anc_net(shape: Shape, dtype: Any, train: bool) -> Case:
    """Variant d on a frozen backbone, with twelve keypoints."""
    backbone = models.ResNet(shape[0], num_stages=3, frozen_stages=3, dtype=dtype)
    model, images = (
        models.ANCNet(backbone, ANCHead(dtype=dtype)),
        [_images(shape, n) for n in (0, 1)],
    )
    variables = random_variables(model, *images, train=False)
    forward: Callable[..., Any] = functools.partial(model.apply, train=False)
    if not train:
        return Case(forward, networks.anc_net, (), images, variables, passes=FORWARD)

    def our_loss(variables: Any, source: Any, target: Any, *points: Any) -> Any:
        sizes: dict[str, Any] = {"source_size": shape[2:], "target_size": shape[2:]}
        volume, valid = forward(variables, source, target), points[0][..., 0] >= 0
        distance, orthogonal = losses.keypoints(volume, points[0], points[1], valid, **sizes)
        return 0.999 * distance + 0.001 * orthogonal, {}

    def their_loss(ops: Any, p: Any, source: Any, target: Any, *points: Any) -> Any:
        return modules.keypoint_loss(networks.anc_net(ops, p, source, target), *points)

    points = np.random.default_rng(0).uniform(0, shape[:1:-1], (2, shape[1], 12, 2))
    fixed = [*images, *points.astype(np.float32)]
    return Case(
        our_loss, their_loss, (), fixed, variables, passes=STEP, is_frozen=_is_frozen(backbone)
    )


# Large, small, and the paper's for one device.
_SHAPES: dict[Callable[..., Case], tuple[Shape, Shape, Shape]] = {
    freqfusion_fpn: ((50, 2, 384, 384), (18, 3, 160, 96), (50, 4, 512, 512)),
    fcn_plus: ((50, 2, 256, 256), (18, 3, 160, 96), (101, 2, 512, 512)),
    dct_mask: ((50, 1, 512, 672, 128), (18, 1, 224, 160, 7), (50, 2, 800, 1344, 7)),
    anc_net: ((50, 1, 320, 320), (18, 3, 176, 144), (101, 8, 400, 400)),
}
STEPS, INFERENCE = (
    {
        f"{build.__name__}{suffix}": Sized(
            functools.partial(build, train=train), *shapes[:2], (1,), shapes[2]
        )
        for build, shapes in _SHAPES.items()
    }
    for suffix, train in (("_step", True), ("_inference", False))
)
