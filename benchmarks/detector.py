"""A training step of Mask R-CNN R50-FPN, beside torchvision's with the same settings.

Both start at random, freeze the stem, stage 1 and BatchNorm, and take one SGD step on a batch that
is already on the device. The two draw different RoIs, so their losses are not compared.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from torchvision.models import detection, resnet50
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign

from benchmarks import timing
from benchmarks.case import Shape
from benchmarks.instance import draw_boxes
from freqjax import DCTMaskHead, losses, models

_CLASSES, _RATE = 80, 1e-6


def step(shape: Shape, options: timing.Options, head: str) -> dict[str, float]:
    """`shape` is (B, H, W, objects in an image). torchvision has the grid head only."""
    batch, height, width, objects = shape
    images = np.random.default_rng(0).standard_normal((batch, height, width, 3), np.float32)
    boxes = draw_boxes((batch, objects), height, width)
    call, row = _ours(images, boxes, head, jnp.dtype(options.dtype))
    row["ours_ms"] = timing.median_ms(call, options.repeats)
    if "usual" in options.baselines and head == "grid":
        row["usual_ms"] = timing.median_ms(_torchvision(images, boxes), options.repeats)
    return row


def _ours(
    images: np.ndarray, boxes: np.ndarray, head: str, dtype: Any
) -> tuple[Callable[[], None], dict[str, float]]:
    model = models.MaskRCNN(
        models.ResNet(50, frozen_stages=1, frozen_norm=True, dtype=dtype),
        models.FPN(fusion="nearest", extra_level="subsample", dtype=dtype),
        models.RPN(dtype=dtype),
        models.BoxHead(_CLASSES, dtype=dtype),
        DCTMaskHead(dtype=dtype) if head == "dct" else models.GridMaskHead(dtype=dtype),
    )
    slots, key = boxes.shape[:2], jax.random.key(0)
    masks = np.full((*slots, 128, 16), 255, np.uint8)
    truth = (boxes, np.zeros(slots, np.int32), np.ones(slots, bool), masks, boxes)
    extents = np.tile(images.shape[1:3], (len(images), 1))
    batch = jax.device_put((images, extents, models.Truth._make(truth)))
    variables = jax.jit(model.init)(key, *batch[:2])
    optimizer = optax.chain(optax.add_decayed_weights(1e-4), optax.sgd(_RATE, momentum=0.9))

    def advance(state: Any, statistics: Any, batch: Any) -> Any:
        def objective(params: Any) -> Any:
            variables = {"params": params, "batch_stats": statistics}
            samples: Any = model.apply(variables, *batch, key, method="sample")
            return sum(losses.mask_rcnn(samples).values())

        params, slots = state
        updates, slots = optimizer.update(jax.grad(objective)(params), slots, params)
        return optax.apply_updates(params, updates), slots

    # Unit scales would let a random ResNet's features explode, and with them every box.
    params = jax.tree.map_with_path(
        lambda path, x: x / 2 if path[-1].key == "scale" else x, variables["params"]
    )
    states, rest = [(params, optimizer.init(params))], (variables["batch_stats"], batch)
    compiled, row = timing.compile_timed(jax.jit(advance, donate_argnums=0), states[0], *rest)
    return lambda: states.append(jax.block_until_ready(compiled(states.pop(), *rest))), row


def _torchvision(images: np.ndarray, boxes: np.ndarray) -> Callable[[], None]:
    device, (_, height, width, _) = timing.torch_device(), images.shape
    resnet = resnet50(norm_layer=FrozenBatchNorm2d)
    for layer in resnet.modules():
        if isinstance(layer, FrozenBatchNorm2d):
            layer.weight /= 2
    model = detection.MaskRCNN(
        detection.backbone_utils._resnet_fpn_extractor(resnet, trainable_layers=3),
        _CLASSES + 1,
        min_size=min(height, width),
        max_size=max(height, width),
        image_mean=(0, 0, 0),
        image_std=(1, 1, 1),
        rpn_post_nms_top_n_train=1000,
        box_roi_pool=MultiScaleRoIAlign(list("0123"), 7, 0),
        mask_roi_pool=MultiScaleRoIAlign(list("0123"), 14, 0),
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), _RATE, momentum=0.9, weight_decay=1e-4)
    pixels, targets = list(torch.tensor(images, device=device).movedim(-1, 1).contiguous()), []
    for own in torch.tensor(boxes, device=device):
        masks = torch.ones(len(own), height, width, dtype=torch.uint8, device=device)
        targets.append({"boxes": own, "labels": own.new_ones(len(own)).long(), "masks": masks})

    def call() -> None:
        optimizer.zero_grad()
        torch.stack(list(model(pixels, targets).values())).sum().backward()
        optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()

    return call


# With 128 objects both fill every slot of the mask head. With 7, torchvision skips most of them.
STEPS = {
    f"mask_rcnn_{head}": (functools.partial(step, head=head), (1, 800, 1344, 128), (1, 256, 320, 7))
    for head in ("grid", "dct")
}
