"""From a volume of scores to matches: where the points of the target image lie in the source."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import check_choice
from freqjax.ops.maps import on_any_mesh, widen, with_rank
from freqjax.ops.resize import interpolation_matrix
from freqjax.ops.volumes import Size, check_volume, image_sides, read_at, swap_images, to_cells

CONVENTIONS = ("training", "authors")


def _best_cells(scores: jax.Array) -> jax.Array:
    """Maps [..., H, W] -> the (x, y) of each one's maximum."""
    row, column = jnp.divmod(jax.lax.collapse(scores, -2).argmax(axis=-1), scores.shape[-1])
    return jnp.stack([column, row], axis=-1)


def _peaks(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The centroid [..., 2] of the 3x3 cells around each maximum, and their share of the total.

    The centroid of a bilinear target is the point that it was made from.
    """
    best, cells = _best_cells(scores), np.indices(scores.shape[-2:])[::-1].reshape(2, -1)
    scores = jnp.maximum(jax.lax.collapse(scores, -2), 0)
    dx, dy = (with_rank(cells[axis], scores) - best[..., axis, None] for axis in range(2))
    near = jnp.where((abs(dx) <= 1) & (abs(dy) <= 1), scores, 0)
    mass, total = (jnp.maximum(x.sum(axis=-1), 1e-30) for x in (near, scores))
    shift = jnp.stack([(near * offsets).sum(axis=-1) / mass for offsets in (dx, dy)], axis=-1)
    return best + shift, near.sum(axis=-1) / total


@on_any_mesh
@functools.partial(jax.jit, static_argnames="convention")
def match_cells(volume: jax.Array, *, convention: str = "training") -> tuple[jax.Array, jax.Array]:
    """Each target cell's match [B, Ht, Wt, 2], as (x, y) in source cells, and its confidence.

    "training" gives the centroid of the peak and the peak's share of the scores. "authors" gives
    the best cell and its softmax probability.
    """
    check_choice("convention", convention, CONVENTIONS)
    check_volume(volume)
    scores = widen(swap_images(volume))[..., 0]
    if convention == "training":
        return _peaks(scores)
    return _best_cells(scores).astype(scores.dtype), jax.nn.softmax(scores, (-2, -1)).max((-2, -1))


@on_any_mesh
@functools.partial(jax.jit, static_argnames="convention")
def transfer_keypoints(
    volume: jax.Array,
    points: jax.Array,
    *,
    source_size: Size,
    target_size: Size,
    convention: str = "training",
) -> tuple[jax.Array, jax.Array]:
    """Finds points of the target image in the source image.

    Args:
        volume: Scores [B, Hs, Ws, Ht, Wt, 1].
        points: [B, N, 2] as (x, y), in the target's pixels.
        source_size: The source's (height, width), or [B, 2] for each of them.
        target_size: The target's.
        convention: "training" inverts what `losses.keypoints` teaches: it reads the scores at the
            point and takes their peak. "authors" blends the best matches of the four nearest
            cells, with 1-based pixels and the outermost cells on the outermost pixels.

    Returns:
        The points [B, N, 2] in the source's pixels, and a confidence [B, N] from 0 to 1.
    """
    check_choice("convention", convention, CONVENTIONS)
    check_volume(volume, points)
    source_grid, target_grid = volume.shape[1:3], volume.shape[3:5]
    last_source, last_target = (
        jnp.array([[grid[::-1]]]) - 1 for grid in (source_grid, target_grid)
    )
    if convention == "authors":
        cells = (widen(points) - 1) / (image_sides(target_size) - 1) * last_target
        cells = jnp.where(cells < 0, cells / (2 * cells - 1), cells)  # Their weights reflect there.
        matches, confidence = (read_at(x, cells) for x in match_cells(volume, convention="authors"))
        fractions = matches / jnp.maximum(last_source, 1)
        return fractions * (image_sides(source_size) - 1) + 1, confidence
    cells = to_cells(points, target_size, target_grid)
    matches, confidence = _peaks(read_at(swap_images(volume)[..., 0], cells))
    matches += cells - cells.clip(0, last_target)  # The outer half cells, which reading clamps.
    fractions = (matches + 0.5) / (last_source + 1)
    return fractions.clip(0, 1) * image_sides(source_size), confidence


@on_any_mesh
@functools.partial(jax.jit, static_argnames=("source_size", "target_size"))
def dense_flow(
    volume: jax.Array, *, source_size: tuple[int, int], target_size: tuple[int, int]
) -> tuple[jax.Array, jax.Array]:
    """For each pixel of the target, the (dx, dy) to its match [B, H, W, 2], and a confidence.

    The matches of `match_cells` are interpolated bilinearly between the cells.
    """
    matches, confidence = match_cells(volume)
    with jax.default_matmul_precision("highest"):
        return spread_matches(matches, confidence, volume.shape[1:3], source_size, target_size)


def spread_matches(
    matches: Any,
    confidence: Any,
    source_grid: tuple[int, ...],
    source_size: tuple[int, int],
    target_size: tuple[int, int],
) -> tuple[Any, Any]:
    """The rest of `dense_flow`, in JAX or in NumPy, which compiles nothing for a new size."""
    xp, grid = matches.__array_namespace__(), matches.shape[-3:-1]
    down, across = (
        interpolation_matrix(*sides).astype(matches.dtype)
        for sides in zip(grid, target_size, strict=True)
    )
    flows = []
    for index, axis in enumerate((1, 0)):
        cells, pixels = (
            np.expand_dims(
                (np.arange(size[axis], dtype=matches.dtype) + 0.5) / size[axis],
                (*range(matches.ndim - 3), index - 2),
            )
            for size in (grid, target_size)
        )
        # Interpolating displacements, not positions, carries them on to the image's edge.
        shift = (matches[..., index] + 0.5) / source_grid[axis] - cells
        flows.append(
            (pixels + down @ shift @ across.T) * source_size[axis] - pixels * target_size[axis]
        )
    return xp.stack(flows, axis=-1), down @ confidence @ across.T
