"""The pixels under an image's boxes as one list of square tiles, and the loop over that list."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from freqjax.ops.roi_bins import Bins

_TILE = 16
_CPU_CHUNK = 8  # Tiles of each image in a pass: a cache's worth.
# An accelerator's pass. A pyramid's boxes have two to four tiles each, so it needs few passes.
_TILES_FOR_A_BOX, _LARGEST_CHUNK = 1.5, 1024

Total = TypeVar("Total")


class Regions(NamedTuple):
    """For each box: its two axes, and the row at which its level begins."""

    vertical: Bins
    horizontal: Bins
    offset: jax.Array


class Tiles(NamedTuple):
    """M tiles: each one's box [M], its rows [M, T*T], and the weights [M, P, T] of its axes."""

    boxes: jax.Array
    rows: jax.Array
    down: jax.Array
    across: jax.Array

    def weighted(self) -> jax.Array:
        """The rows [M, T*T] worth scattering: all on a CPU, and elsewhere those with a weight.

        On a GPU, the rest of a chunk would queue up to add zeros to the same few rows.
        """

        def nonzero(*axes: jax.Array) -> jax.Array:
            down, across = ((weights != 0).any(axis=1) for weights in axes)
            return (down[:, :, None] & across[:, None]).reshape(self.rows.shape)

        return jax.lax.platform_dependent(
            self.down, self.across, cpu=lambda *_: jnp.ones_like(self.rows, bool), default=nonzero
        )


def _describe(
    numbers: jax.Array, regions: Regions, ends: jax.Array, across: jax.Array, bins: int, ratio: int
) -> Tiles:
    """These tiles of one image's list. Each box has `across` in a line, and its last at `ends`."""
    boxes = jnp.minimum(
        jnp.searchsorted(ends, numbers, "right", method="compare_all"), len(ends) - 1
    )
    vertical, horizontal, offset = jax.tree.map(lambda field: field[boxes], regions)
    # Numbers past the list's end fall below the last box, where all weights are zero.
    line, column = jnp.divmod(numbers - jnp.pad(ends, (1, 0))[boxes], across[boxes])
    slots = jnp.arange(_TILE, dtype=jnp.int32)[None]
    ys, y_weights = vertical.read(line[:, None] * _TILE + slots, bins, ratio)
    xs, x_weights = horizontal.read(column[:, None] * _TILE + slots, bins, ratio)
    rows = (offset[:, None] + ys * horizontal.length[:, None])[:, :, None] + xs[:, None]
    return Tiles(boxes, rows.reshape(len(boxes), -1), y_weights, x_weights)


def over_tiles(
    add: Callable[[Total, int, Tiles], Total],
    total: Total,
    regions: Mapping[int, Regions],
    ratio: int,
) -> Total:
    """Runs `total = add(total, bins, tiles)` on each chunk [B, M] of each output size's tiles."""
    ends, across = {}, {}
    for bins, own in regions.items():
        down, across[bins] = (-(-axis.count_slots(bins, ratio) // _TILE) for axis in own[:2])
        ends[bins] = jnp.cumsum(down * across[bins], axis=1)

    def passes(bins: int, size: int) -> jax.Array:
        return -(-ends[bins][:, -1] // size)

    def add_chunk(bins: int, size: int, number: jax.Array, total: Total) -> Total:
        numbers = number * size + jnp.arange(size, dtype=jnp.int32)
        describe = functools.partial(_describe, numbers, bins=bins, ratio=ratio)
        return add(total, bins, jax.vmap(describe)(regions[bins], ends[bins], across[bins]))

    def one_by_one(total: Total) -> Total:
        for bins in regions:
            step = functools.partial(add_chunk, bins, _CPU_CHUNK)
            total = jax.lax.fori_loop(0, passes(bins, _CPU_CHUNK).max(), step, total)
        return total

    def in_one_loop(total: Total) -> Total:
        chunks = [
            (bins, min(math.ceil(_TILES_FOR_A_BOX * own.shape[1]), _LARGEST_CHUNK))
            for bins, own in ends.items()
        ]

        def step(number: jax.Array, total: Total) -> Total:
            for chunk in chunks:
                total = add_chunk(*chunk, number, total)
            return total

        longest = jnp.stack([passes(*chunk) for chunk in chunks]).max()
        return jax.lax.fori_loop(0, longest, step, total)

    return jax.lax.platform_dependent(total, cpu=one_by_one, default=in_one_loop)
