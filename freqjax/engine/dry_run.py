"""A training step for other hardware, traced from shapes alone, and what it would cost."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, Mesh

from freqjax.engine.mesh import batch_sharding
from freqjax.engine.optimizer import Optimizer
from freqjax.engine.plan import Plan
from freqjax.engine.step import Trainer
from freqjax.engine.task import Objective, Tree
from freqjax.ops.costs import flops


@dataclasses.dataclass(frozen=True)
class Costs:
    """The costs of one optimiser update.

    Attributes:
        parameters: Their number, frozen ones included.
        flops: Of matmuls and convolutions, for each device. A loop whose length depends on the
            data, as RoIAlign's does, counts once.
        variable_bytes: Of the variables and their moving average, for each device.
        optimizer_bytes: Of the optimiser's state, for each device.
    """

    parameters: int
    flops: float
    variable_bytes: int
    optimizer_bytes: int


def trace_step(
    task: Objective,
    plan: Plan,
    optimizer: Optimizer,
    mesh: Mesh | AbstractMesh,
    example: Tree,
    platform: str,
) -> tuple[Costs, jax.stages.Traced]:
    """The costs on `platform`, and the step for batches of the shapes of one `example`."""
    trainer = Trainer(task, plan, optimizer, mesh)

    def batched(array: Any, size: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(
            (size, *array.shape), array.dtype, sharding=batch_sharding(mesh)
        )

    batch = jax.tree.map(lambda x: batched(x, plan.batch_size // plan.accumulate), example)
    stop_requests = batched(jax.ShapeDtypeStruct((), jnp.int32), mesh.size)
    traced = trainer.step.trace(trainer.shapes, batch, trainer.rng_seed(1), stop_requests)
    costs = Costs(
        sum(array.size for array in jax.tree.leaves(trainer.shapes.variables["params"])),
        flops(traced.jaxpr.jaxpr, platform) * plan.accumulate / mesh.size,
        _device_bytes((trainer.shapes.variables, trainer.shapes.average)),
        _device_bytes(trainer.shapes.optimizer),
    )
    return costs, traced


def _device_bytes(shapes: Tree) -> int:
    return sum(
        math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize
        for x in jax.tree.leaves(shapes)
    )
