"""Puts arrays that every host holds onto a mesh, without sending them between hosts."""

import zlib

import jax
import numpy as np

from freqjax.engine.task import Tree


def place(tree: Tree, shapes: Tree) -> Tree:
    """Gives each array the sharding of its entry in `shapes`. Each host fills its own devices.

    `jax.device_put` would gather a copy from every host, to compare them. Compare their
    `fingerprint`s instead.
    """

    def put(array: jax.Array | np.ndarray, target: jax.ShapeDtypeStruct) -> jax.Array:
        if isinstance(array, jax.Array) and array.sharding == target.sharding:
            return array
        whole = np.asarray(array)
        return jax.make_array_from_callback(whole.shape, target.sharding, whole.__getitem__)

    return jax.tree.map(put, tree, shapes)


def fingerprint(tree: Tree) -> int:
    """One CRC of all of a host's arrays."""
    crc = 0
    for array in jax.tree.leaves(tree):
        crc = zlib.crc32(np.asarray(array).tobytes(), crc)
    return crc
