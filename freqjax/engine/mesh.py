"""The (data, fsdp) mesh, and where arrays lie on it."""

import math

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from freqjax.engine.task import Tree
from freqjax.errors import InputError

_AXES = ("data", "fsdp")
_MIN_SHARDED_SIZE = 2**14  # Smaller arrays cost more to gather than to copy.


def make_mesh(fsdp: int = 1) -> Mesh:
    """All devices. The batch is split over both axes; parameters and optimiser state over fsdp."""
    if jax.process_count() > 1:
        raise InputError(f"freqjax runs on one host, but JAX sees {jax.process_count()} processes.")
    devices = jax.device_count()
    if devices % fsdp:
        raise InputError(f"train.fsdp={fsdp} must divide the number of devices, {devices}.")
    return jax.make_mesh((devices // fsdp, fsdp), _AXES, axis_types=(AxisType.Auto,) * 2)


def batch_sharding(mesh: Mesh) -> NamedSharding:
    """Splits the first axis over every device."""
    return NamedSharding(mesh, PartitionSpec(_AXES))


def with_shardings(shapes: Tree, mesh: Mesh) -> Tree:
    """Gives each large array a sharding over fsdp, along its longest axis that divides."""

    def place(array: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        shape, ways = array.shape, mesh.shape["fsdp"]
        axes = [axis for axis, size in enumerate(shape) if size % ways == 0]
        spec = PartitionSpec()
        if ways > 1 and axes and math.prod(shape) >= _MIN_SHARDED_SIZE:
            spec = PartitionSpec(*[None] * max(axes, key=shape.__getitem__), "fsdp")
        return jax.ShapeDtypeStruct(shape, array.dtype, sharding=NamedSharding(mesh, spec))

    return jax.tree.map(place, shapes)
