"""Prints what the formulations that a TPU gets would cost. It traces them, and times nothing."""

import collections
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.cases import CASES
from freqjax import engine
from freqjax.config import read_config
from freqjax.config.tasks import without_data
from freqjax.ops import costs
from freqjax.runs import dry_run

_DETECTOR = "freqfusion_mask_rcnn_r50_coco"
_HOT = (
    *("carafe_k5_x2", "carafe_k3_x1", "local_similarity", "resample", "global_shift"),
    *("segmentation_loss", "dct_encode", "dct_decode", "dct_paste", "roi_align_7"),
    *("conv4d", "correlation"),
)


def row(name: str) -> str:
    """The forward pass in bfloat16, at the large size. Its rows include the backward pass's."""
    shape = CASES[name].large
    case = CASES[name].build(shape, jnp.bfloat16)
    inputs = [jax.ShapeDtypeStruct(each, jnp.bfloat16) for each in case.shapes]
    arguments = case.variables, *inputs, *case.fixed
    traced = jax.jit(case.ours).trace(*arguments)
    moved = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves((arguments, traced.out_info)))
    flops: collections.Counter[str] = collections.Counter()
    for p in costs.products(traced.jaxpr.jaxpr, "tpu"):
        flops[f"{p.repeats * p.batch} x [{p.m}, {p.k:.0f}] [{p.k:.0f}, {p.n}]"] += int(p.flops)
    cells = [name, "x".join(map(str, shape)), f"{flops.total() / 1e9:.2f}", f"{moved / 1e6:.0f}"]
    cells.append("; ".join(text for text, _ in flops.most_common(2)) or "-")

    def both_ways(*inputs: jax.Array) -> Any:
        results, backward = jax.vjp(lambda *x: case.ours(case.variables, *x, *case.fixed), *inputs)
        return backward(results)

    cells += _indexed(jax.jit(both_ways).trace(*inputs) if inputs else traced)
    return f"| {' | '.join(cells)} |"


def _indexed(traced: jax.stages.Traced, examples: int = 1) -> list[str]:
    counts = (costs.indexed_rows(traced.jaxpr.jaxpr, "tpu", kind) for kind in ("gather", "scatter"))
    return [f"{count // examples:,}" for count in counts]


def detector_rows() -> str:
    """What the training step of the detector with a FreqFusion neck indexes."""
    config = read_config(_DETECTOR, {"model.dtype": "bfloat16"})
    task, mesh = without_data(config), engine.abstract_mesh(1, 1)
    _, step = dry_run.trace_step(config, task, mesh, "tpu")
    gathered, scattered = _indexed(step, config.train.batch_size)
    return f"For each image, {_DETECTOR} gathers {gathered} rows and scatters {scattered}."


if __name__ == "__main__":
    columns = "Op", "Input", "Matmul GFLOPs", "MB in and out", "Largest matmuls"
    print(f"| {' | '.join(columns)} | Rows gathered | Rows scattered |\n{'|---' * 7}|")
    print("\n".join([*map(row, _HOT), "", detector_rows()]))
