"""The loops that an accelerator is left with, and how often they make its host wait."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import freqjax
from benchmarks.platforms import formulations_of
from freqjax import losses, ops
from freqjax.models.anchors import STRIDES, Anchors
from freqjax.models.box_head import sample_rois
from freqjax.models.rpn import select_proposals
from freqjax.ops.box_matching import match_boxes
from freqjax.ops.boxes import encode_boxes
from freqjax.ops.roi_align import align_together
from freqjax.ops.select import top_indices

MAP, FINER = np.ones((2, 8, 8, 16), np.float32), np.ones((2, 16, 16, 16), np.float32)


def fused(hr, lr):
    module = freqjax.FreqFusion(compressed_channels=8)
    return sum(module.apply(module.init(jax.random.key(0), hr, lr), hr, lr)).sum()


LOOP_FREE = {
    "freqfusion": lambda: jax.grad(fused, (0, 1))(FINER, MAP),
    "conv4d": lambda: jax.grad(lambda *x: ops.conv4d(*x).sum(), (0, 1))(
        jnp.ones((2, 25, 25, 25, 25, 16)), jnp.ones((5, 5, 5, 5, 16, 32))
    ),
    "loss": lambda: jax.grad(lambda x: sum(losses.segmentation(x, np.ones((2, 99, 64), int))))(MAP),
    "top_k": lambda: top_indices(jnp.ones(200_000), jnp.ones(200_000, bool), 2000),
    "matching": lambda: match_boxes(jnp.ones((100, 4)), jnp.ones(100, bool), jnp.ones((999, 4))),
}


@pytest.mark.parametrize("name", LOOP_FREE)
def test_accelerators_get_no_loop_or_branch(name):
    traced = jax.jit(LOOP_FREE[name]).trace()
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" not in text
        assert name != "freqfusion" or "optimization_barrier" not in text


@pytest.mark.usefixtures("slow")
def test_real_boxes_need_few_passes(real_data, monkeypatch):
    """A batch of 16 COCO images at full size, under an RPN that has learnt to find the objects."""
    listing = json.loads((real_data / "coco_eval/instances_val2014_100.json").read_text())
    truth, extents = np.zeros((16, 100, 4), np.float32), np.zeros((16, 2), np.int32)
    wide = [image for image in listing["images"] if image["width"] >= image["height"]]
    for index, image in enumerate(wide[:16]):
        scale = min(800 / image["height"], 1333 / image["width"])
        own = [a["bbox"] for a in listing["annotations"] if a["image_id"] == image["id"]]
        corner, size = np.split(scale * np.reshape(own, (-1, 4)), 2, axis=1)
        truth[index, : len(own)] = np.hstack([corner, corner + size])
        extents[index] = scale * image["height"], scale * image["width"]
    grids = [(-(-800 // stride), -(-1344 // stride)) for stride in STRIDES]

    def sample(truth, extent, key):
        valid, anchors, logits, deltas = truth[:, 2] > 0, Anchors().on(grids), [], []
        for level in anchors:
            match, noise = match_boxes(truth, valid, level), jax.random.normal(key, level.shape)
            aim = encode_boxes(truth[match.box], level, (1, 1, 1, 1))
            logits.append(match.iou + 0.1 * noise[::-1, 0])
            deltas.append(0.8 * aim * (match.iou > 0.3)[:, None] + 0.1 * noise)
        found = select_proposals(anchors, logits, deltas, extent, candidates=2000, count=1000)
        return sample_rois(
            found.boxes, found.valid, truth, valid, key, count=512, most_foreground=128
        )

    def pool(levels, samples):
        leading = jnp.where(samples.foreground[..., None], samples.boxes, 0)[:, :128]
        pooled = align_together(levels, {7: samples.boxes, 14: leading}, STRIDES[:-1], 0)
        return pooled[7].sum() + pooled[14].sum()

    passes = []

    def counted(loop, *arguments):
        def body(*state):
            jax.debug.callback(lambda: passes.append(loop.__name__))
            return arguments[-2](*state)

        return loop(*arguments[:-2], body, arguments[-1])

    for loop in (jax.lax.while_loop, jax.lax.fori_loop):
        monkeypatch.setattr(jax.lax, loop.__name__, functools.partial(counted, loop))
    with formulations_of("cuda"):
        samples = jax.jit(jax.vmap(sample))(truth, extents, jax.random.split(jax.random.key(0), 16))
        jax.jit(jax.value_and_grad(pool))([jnp.ones((16, *g, 1)) for g in grids[:-1]], samples)
        jax.effects_barrier()
    assert set(passes) == {"while_loop", "fori_loop"}
    assert len(passes) < 15
