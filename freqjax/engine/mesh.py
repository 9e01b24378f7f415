"""The (data, fsdp) mesh, and where arrays lie on it."""

import math

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from freqjax.engine.task import Tree
from freqjax.errors import InputError

_AXES = ("data", "fsdp")
_AUTO = (AxisType.Auto,) * 2
_MIN_SHARDED_SIZE = 2**14  # Smaller arrays cost more to gather than to copy.


def make_mesh(fsdp: int = 1) -> Mesh:
    """All devices. The batch is split over both axes; parameters and optimiser state over fsdp."""
    shape = _shape(jax.device_count(), fsdp)
    slices = {getattr(device, "slice_index", 0) for device in jax.devices()}
    if len(slices) == 1:  # It refuses several, and each host of a GPU cluster may count as one.
        return jax.make_mesh(shape, _AXES, axis_types=_AUTO)
    return Mesh(np.reshape(jax.devices(), shape), _AXES, axis_types=_AUTO)


def abstract_mesh(devices: int, fsdp: int) -> AbstractMesh:
    """The mesh that `make_mesh` would give with that many devices."""
    return AbstractMesh(_shape(devices, fsdp), _AXES, axis_types=_AUTO)


def _shape(devices: int, fsdp: int) -> tuple[int, int]:
    if devices < 1 or devices % fsdp:
        raise InputError(f"train.fsdp={fsdp} must divide the number of devices, {devices}.")
    return devices // fsdp, fsdp


def to_local(variables: Tree, mesh: Mesh) -> tuple[Tree, Mesh]:
    """Whole variables on each of this host's devices, and their mesh, for predicting alone."""
    local = Mesh(np.reshape(jax.local_devices(), (-1, 1)), _AXES, axis_types=_AUTO)
    if mesh.shape["fsdp"] > 1:
        variables = jax.jit(_same, out_shardings=NamedSharding(mesh, PartitionSpec()))(variables)

    def regroup(array: jax.Array) -> jax.Array:
        copies = [shard.data for shard in array.addressable_shards]
        return jax.make_array_from_single_device_arrays(
            array.shape, NamedSharding(local, PartitionSpec()), copies
        )

    return jax.tree.map(regroup, variables), local


def _same(tree: Tree) -> Tree:
    return tree


def batch_sharding(mesh: Mesh | AbstractMesh) -> NamedSharding:
    """Splits the first axis over every device."""
    return NamedSharding(mesh, PartitionSpec(_AXES))


def with_shardings(shapes: Tree, mesh: Mesh | AbstractMesh) -> Tree:
    """Gives each large array a sharding over fsdp, along its longest axis that divides."""

    def place(array: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        shape, ways = array.shape, mesh.shape["fsdp"]
        axes = [axis for axis, size in enumerate(shape) if size % ways == 0]
        spec = PartitionSpec()
        if ways > 1 and axes and math.prod(shape) >= _MIN_SHARDED_SIZE:
            spec = PartitionSpec(*[None] * max(axes, key=shape.__getitem__), "fsdp")
        return jax.ShapeDtypeStruct(shape, array.dtype, sharding=NamedSharding(mesh, spec))

    return jax.tree.map(place, shapes)
