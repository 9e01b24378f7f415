"""ANC-Net's losses: how a volume's scores at each keypoint differ from a map of its true match."""

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.errors import check_choice
from freqjax.ops.volumes import Size, bilinear_weights, check_volume, read_at, swap_images, to_cells

_BLURS = {
    0: np.pad([[1.0]], 2),
    3: np.pad(np.outer([1, 2, 1], [1, 2, 1]) / 16, 1),
    5: np.pad([[1, 4, 7], [4, 16, 26], [7, 26, 41]], (0, 2), "reflect") / 273,
}
SMOOTHINGS = tuple(_BLURS)


def target_maps(cells: jax.Array, grid: tuple[int, ...], smoothing: int | jax.Array) -> jax.Array:
    """Bilinear weights [B, N, H, W] around `cells` [B, N, 2], blurred with zero padding.

    `smoothing` is 0, 3 or 5, or an array of those for each image, where another value gives NaN.
    """
    if isinstance(smoothing, int):
        check_choice("smoothing", smoothing, SMOOTHINGS)
    sizes = jnp.broadcast_to(smoothing, len(cells))[:, None, None]
    blurs = jnp.select([sizes == size for size in _BLURS], list(_BLURS.values()), jnp.nan)
    rows, columns = (
        jnp.stack([padded[..., tap : tap + side] for tap in range(5)], axis=2)
        for padded, side in zip(bilinear_weights(cells, grid, reach=2), grid, strict=True)
    )
    return jnp.einsum(
        "bij,bniy,bnjx->bnyx", blurs.astype(rows.dtype), rows, columns, precision="highest"
    )


def predicted_maps(volume: jax.Array, cells: jax.Array) -> jax.Array:
    """The scores [B, N, Ht, Wt] of the source `cells` [B, N, 2], each divided by its sum."""
    scores = read_at(volume[..., 0], cells)
    return scores / (scores.sum((-2, -1), keepdims=True) + 1e-15)


def _norm(x: jax.Array) -> jax.Array:
    """Over the last axis, with a gradient of 0 at 0."""
    squares = (x**2).sum(axis=-1)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))


def keypoints(
    volume: jax.Array,
    source_points: jax.Array,
    target_points: jax.Array,
    valid: jax.Array,
    *,
    source_size: Size,
    target_size: Size,
    smoothing: int | jax.Array = 0,
) -> tuple[jax.Array, jax.Array]:
    """The keypoint loss and the orthogonal loss. ANC-Net weighs them 0.999 and 0.001.

    With predicted rows M and target rows G of a pair's n keypoints, they are sum |M - G| / n and
    |M M^T - G G^T| / n. Both directions are added, and the batch is averaged.

    Args:
        volume: Non-negative scores [B, Hs, Ws, Ht, Wt, 1].
        source_points: [B, N, 2] as (x, y), in pixels.
        target_points: Their matches.
        valid: Booleans [B, N]. The other points may hold anything.
        source_size: The source's (height, width), or [B, 2] for each of them.
        target_size: The target's.
        smoothing: As for `target_maps`.
    """
    check_volume(volume, source_points, target_points)
    counted = valid.astype(bool)[..., None]
    source = to_cells(jnp.where(counted, source_points, 0), source_size, volume.shape[1:3])
    target = to_cells(jnp.where(counted, target_points, 0), target_size, volume.shape[3:5])
    distance = orthogonal = jnp.zeros(())
    for scores, queries, matches in (
        (volume, source, target),
        (swap_images(volume), target, source),
    ):
        maps = predicted_maps(scores, queries), target_maps(matches, scores.shape[3:5], smoothing)
        predicted, wanted = (jnp.where(counted, jax.lax.collapse(x, 2), 0) for x in maps)
        overlaps = [jnp.matmul(x, x.mT, precision="highest") for x in (predicted, wanted)]
        distance += _norm(predicted - wanted).sum(axis=1)
        orthogonal += _norm(jax.lax.collapse(overlaps[0] - overlaps[1], 1))
    counts = jnp.maximum(counted.sum(axis=(1, 2)), 1)
    return jnp.mean(distance / counts), jnp.mean(orthogonal / counts)
