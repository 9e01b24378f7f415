"""The (data, fsdp) mesh, and where arrays lie on it."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from freqjax.engine.task import Tree
from freqjax.errors import InputError

_AXES = ("data", "fsdp")
_AUTO = (AxisType.Auto,) * 2
_MIN_SHARDED_SIZE = 2**14  # Smaller arrays cost more to gather than to copy.


def make_mesh(fsdp: int = 1) -> Mesh:
    """All devices. The batch is split over both axes; parameters and optimiser state over fsdp."""
    devices = jax.devices()
    return Mesh(_arrange(devices, *_shape(len(devices), fsdp)), _AXES, axis_types=_AUTO)


def _arrange(devices: Sequence[Any], data: int, fsdp: int) -> np.ndarray:
    """Keeps as much of fsdp as fits within a slice, whose links are the fast ones.

    `jax.make_mesh` refuses several slices, so `mesh_utils` places the devices. It has to be told
    how much of each axis crosses slices, and it refuses slices of unequal size.
    """
    sizes = collections.Counter(map(_slice_index, devices))
    if len(sizes) == 1:
        return mesh_utils.create_device_mesh((data, fsdp), devices, allow_split_physical_axes=True)
    if len(set(sizes.values())) > 1:
        return np.reshape(sorted(devices, key=_slice_index), (data, fsdp))
    size = len(devices) // len(sizes)
    within = math.gcd(fsdp, size)
    across = fsdp // within
    return mesh_utils.create_hybrid_device_mesh(
        (size // within, within),
        (len(sizes) // across, across),
        devices,
        allow_split_physical_axes=True,
    )


def _slice_index(device: Any) -> int:
    """A TPU's slice. Each host of a GPU cluster may count as one."""
    return getattr(device, "slice_index", 0)


def abstract_mesh(devices: int, fsdp: int) -> AbstractMesh:
    """The mesh that `make_mesh` would give with that many devices."""
    return AbstractMesh(_shape(devices, fsdp), _AXES, axis_types=_AUTO)


def _shape(devices: int, fsdp: int) -> tuple[int, int]:
    if devices < 1 or devices % fsdp:
        raise InputError(f"train.fsdp={fsdp} must divide the number of devices, {devices}.")
    return devices // fsdp, fsdp


def to_local(variables: Tree, mesh: Mesh) -> tuple[Tree, Mesh]:
    """A whole copy of the variables on each of this host's devices, and a mesh of just those.

    With them a host can predict without communicating with the others.
    """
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
