"""A training step for other hardware, traced from shapes alone, and what it would cost."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, Mesh
from ml_collections import ConfigDict

from freqjax.engine.mesh import batch_sharding
from freqjax.engine.optimizer import make_optimizer
from freqjax.engine.plan import Plan
from freqjax.engine.step import Trainer
from freqjax.engine.task import Task, Tree
from freqjax.ops.costs import flops


@dataclasses.dataclass(frozen=True)
class Costs:
    """Of one update.

    Attributes:
        parameters: In all, frozen ones included.
        flops: Of matmuls and convolutions, for each device. A loop whose length depends on the
            data, as RoIAlign's does, counts once.
        variable_bytes: For each device.
        optimizer_bytes: Likewise.
    """

    parameters: int
    flops: float
    variable_bytes: int
    optimizer_bytes: int


def trace_step(
    task: Task, config: ConfigDict, mesh: Mesh | AbstractMesh, example: Tree, platform: str
) -> tuple[Costs, jax.stages.Traced]:
    """The costs on `platform`, and the step for batches of the shapes of one `example`."""
    plan = Plan.of(config, mesh)
    trainer = Trainer(task, make_optimizer(config.optimizer, plan, task.role), mesh, config.seed)

    def batched(array: Any, size: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(
            (size, *array.shape), array.dtype, sharding=batch_sharding(mesh)
        )

    batch = jax.tree.map(lambda x: batched(x, plan.batch_size // plan.accumulate), example)
    votes = batched(jax.ShapeDtypeStruct((), jnp.int32), mesh.size)
    traced = trainer.step.trace(trainer.shapes, batch, trainer.draw(0), votes)
    costs = Costs(
        sum(array.size for array in jax.tree.leaves(trainer.shapes.variables["params"])),
        flops(traced.jaxpr.jaxpr, platform) * plan.accumulate / mesh.size,
        _device_bytes(trainer.shapes.variables),
        _device_bytes(trainer.shapes.optimizer),
    )
    return costs, traced


def _device_bytes(shapes: Tree) -> int:
    return sum(
        math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize
        for x in jax.tree.leaves(shapes)
    )
