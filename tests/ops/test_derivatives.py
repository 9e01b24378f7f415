"""Forward mode and second derivatives of every op and loss."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

from benchmarks.platforms import PLATFORMS, formulations_of
from freqjax import losses, ops
from tests.checks import assert_close, normal
from tests.ops.derivatives import assert_differentiable_twice

X, VOLUME = normal(0, 1, 3, 4, 2), abs(normal(1, 1, 2, 3, 3, 2, 1))
BOXES = np.array([[[1.1, 2.3, 7.2, 5.4], [3.3, 0.2, 6.1, 4.7]]], np.float32)
POINTS, VALID = BOXES[..., :2], np.array([[True, True]])
LABELS = np.random.default_rng(0).choice([0, 1, 255], (1, 5, 7))
SIZES = {"source_size": (6, 8), "target_size": (9, 7)}
partial = functools.partial

# Name: the platforms whose formulations differ, the function, and its inputs.
TUNED = {
    "carafe": (PLATFORMS, partial(ops.carafe, kernel_size=3), X, normal(1, 1, 6, 8, 9)),
    "local_similarity": (PLATFORMS, ops.local_similarity, X),
    "resample": (("cpu", "cuda"), ops.resample, X, normal(1, 1, 3, 4, 2, 2)),
    "global_shift": (("cpu", "tpu"), partial(ops.global_shift, grid=(1, 2), portion=1), X),
    "resize": (("cpu", "tpu"), partial(ops.resize, size=(5, 3)), X),
    "conv2d": (("cpu", "cuda"), ops.conv2d, X, normal(1, 3, 1, 2, 3)),
    "conv2d_1x1": (("cpu", "cuda"), partial(ops.conv2d, stride=2), X, normal(1, 1, 1, 2, 3)),
    "max_pool": (("cpu", "cuda"), ops.max_pool, X),
    "conv4d": (("cpu", "cuda"), ops.conv4d, VOLUME, normal(2, 3, 1, 1, 3, 1, 2)),
    "roi_align": (
        ("cpu", "cuda"),
        lambda x: ops.roi_align(x, BOXES, output_size=2, spatial_scale=0.5),
        X,
    ),
    "segmentation": (
        ("cpu", "cuda"),
        partial(losses.segmentation, labels=LABELS, focal_gamma=1.5),
        X,
    ),
    "tied_logits": (("cpu", "cuda"), partial(losses.segmentation, labels=LABELS), 0 * X),
}
PLAIN = {
    "grouped_conv2d": (partial(ops.conv2d, groups=2), X, normal(1, 3, 3, 1, 2)),
    "dct2": (lambda x: (ops.dct2(x), ops.idct2(x)), X),
    "dct_codec": (
        lambda x: ops.dct_decode(ops.dct_encode(x, num_coefficients=3), size=4),
        X[..., :2, :],
    ),
    "dct_paste": (
        partial(ops.dct_paste, image_size=(6, 8), size=4, threshold=None),
        normal(0, 1, 2, 5),
        BOXES,
    ),
    "box_iou": (ops.box_iou, BOXES, BOXES[0] + 0.35),
    "correlation": (ops.correlation, X, X[:, :2]),
    "mutual_filter": (ops.mutual_filter, VOLUME),
    "match_cells": (ops.match_cells, VOLUME),
    "dense_flow": (partial(ops.dense_flow, **SIZES), VOLUME),
    "transfer_keypoints": (partial(ops.transfer_keypoints, **SIZES), VOLUME, POINTS),
    "keypoints": (lambda x: losses.keypoints(x, POINTS, POINTS, VALID, **SIZES), VOLUME),
    "cross_entropy": (partial(losses.cross_entropy, labels=LABELS[:, :3, :4]), X),
    "dice": (partial(losses.dice, labels=LABELS[:, :3, :4]), X),
    "rpn": (lambda *x: losses.rpn(*x, 0 * BOXES, VALID, VALID), normal(0, 1, 2), BOXES),
    "box_head": (
        lambda *x: losses.box_head(*x, np.array([[0, 1]]), 0 * BOXES, VALID),
        POINTS,
        BOXES[:, :, None],
    ),
    "dct_mask": (lambda x: losses.dct_mask(x, 0 * BOXES, VALID, distance="smooth_l1"), BOXES),
    "grid_mask": (lambda x: losses.grid_mask(x, X[:, :2] > 0, VALID), X[:, 1:]),
}


QUICK = {("conv2d_1x1", "cpu"), ("max_pool", "cpu"), ("carafe", "cpu"), ("tied_logits", "cuda")}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=() if (name, target) in QUICK else pytest.mark.long)
        for name, (targets, *_) in TUNED.items()
        for target in targets
    ],
)
def test_each_formulation_has_second_derivatives(name, target):
    with formulations_of(target):
        assert_differentiable_twice(*TUNED[name][1:])


@pytest.mark.usefixtures("slow")
@pytest.mark.parametrize("name", PLAIN)
def test_ops_without_a_gradient_of_their_own_have_second_derivatives(name):
    assert_differentiable_twice(*PLAIN[name])


@pytest.mark.long
def test_indices_and_booleans_do_not_stop_forward_mode():
    def chosen(boxes):
        kept, _ = ops.nms(boxes[0], boxes[0, :, 0], iou_threshold=0.9, max_outputs=2)
        pasted = ops.dct_paste(boxes, boxes, image_size=(6, 8), size=4)
        return boxes[0, kept], pasted, ops.reframe_masks(pasted[..., :6], boxes, boxes, size=2)

    _, tangents = jax.jit(lambda x: jax.jvp(chosen, (x,), (x,)))(BOXES)
    assert_close(tangents[0], BOXES[0, ::-1])


def chain(x):
    x = ops.conv2d(x, jnp.asarray(normal(1, 3, 1, 2, 2)))
    x = ops.carafe(x, x[..., :1], kernel_size=1)
    x = ops.resample(ops.global_shift(x, grid=(1, 2), portion=1), x[..., None, :])
    return ops.resize(ops.max_pool(x), (3, 2))


def curvature(function, x):
    return jax.jvp(jax.grad(lambda x: jnp.sin(function(x)).sum()), (x,), (x,))[1]


@pytest.mark.long
@pytest.mark.parametrize("kind", ["auto", "explicit", "shard_map"])
def test_hessian_vector_products_keep_a_sharded_batch_local(kind):
    x, spec = normal(0, 2, 3, 4, 2), PartitionSpec("data")
    expected = jax.jit(partial(curvature, chain))(x)
    axis = AxisType.Explicit if kind == "explicit" else AxisType.Auto
    with jax.set_mesh(jax.make_mesh((2,), ("data",), (axis,), devices=jax.devices("cpu")[:2])):
        local = jax.shard_map(chain, in_specs=spec, out_specs=spec)
        x = jax.device_put(x, spec)
        compiled = (
            jax.jit(partial(curvature, local if kind == "shard_map" else chain)).lower(x).compile()
        )
        assert "all-gather" not in compiled.as_text()
        assert_close(compiled(x), expected, 1e-4)


@pytest.mark.long
def test_hessian_vector_products_survive_remat_and_export_for_all_platforms():
    rematerialised = jax.jit(partial(curvature, jax.checkpoint(chain)))
    exported = jax.export.export(rematerialised, platforms=PLATFORMS)(X)
    assert_close(exported.call(X), jax.jit(partial(curvature, chain))(X), 1e-4)
