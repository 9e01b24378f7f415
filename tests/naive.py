"""Each op written straight from its formula."""

import itertools

import jax.numpy as jnp
import numpy as np


def _windows(x, size, dilation=1, mode="constant"):
    """[B, H, W, C] -> [B, H, W, size**2, C]."""
    reach = size // 2 * dilation
    padded = jnp.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)], mode=mode)
    p, q = np.divmod(np.arange(size**2), size)
    rows = np.arange(x.shape[1])[:, None, None] + p * dilation
    return padded[:, rows, np.arange(x.shape[2])[:, None] + q * dilation]


def carafe(x, kernels, *, kernel_size, padding="zeros"):
    scale, groups = kernels.shape[1] // x.shape[1], kernels.shape[-1] // kernel_size**2
    windows = _windows(x, kernel_size, mode="constant" if padding == "zeros" else padding)
    windows = windows.repeat(scale, 1).repeat(scale, 2)
    weights = kernels.reshape(*kernels.shape[:3], groups, -1).repeat(x.shape[-1] // groups, 3)
    return (windows * weights.swapaxes(3, 4)).sum(3)


def local_similarity(x, *, window, dilation):
    unit = x / jnp.linalg.norm(x, axis=-1, keepdims=True)
    return (_windows(unit, window, dilation) * unit[:, :, :, None]).sum(-1)


def resample(x, offsets):
    """Weighs every source pixel by a tent function of its distance."""
    batch, height, width, _ = x.shape
    ys = jnp.clip(np.arange(height)[:, None, None] + offsets[..., 1], 0, height - 1)
    xs = jnp.clip(np.arange(width)[:, None] + offsets[..., 0], 0, width - 1)
    down = jnp.maximum(1 - jnp.abs(ys[..., None] - np.arange(height)), 0)
    across = jnp.maximum(1 - jnp.abs(xs[..., None] - np.arange(width)), 0)
    grouped = x.reshape(batch, height, width, offsets.shape[3], -1)
    return jnp.einsum("bYXgy,bYXgx,byxgc->bYXgc", down, across, grouped).reshape(x.shape)


def global_shift(x, *, grid, portion, wrap):
    _, height, width, channels = x.shape
    (rows, columns), count = grid, grid[0] * grid[1]
    tall, wide, depth = height // rows, width // columns, int(portion * channels) // count
    first, out = channels - depth * count, x.copy()
    for y, z, c in itertools.product(range(height), range(width), range(first, channels)):
        k = (c - first) // depth
        if wrap == "torus":
            source = (y + k // columns * tall) % height, (z + k % columns * wide) % width
        elif y < rows * tall and z < columns * wide:
            u = (y // tall * columns + z // wide + k) % count
            source = u // columns * tall + y % tall, u % columns * wide + z % wide
        else:
            source = y, z
        out[:, y, z, c] = x[:, *source, c]
    return out


def roi_align(x, box, bins, scale, ratio):
    """One box on one map [H, W, C], a sample at a time."""

    def axis(start, stop, length):
        start, width = start * scale - 0.5, (stop - start) * scale / bins
        count, weights = ratio or int(np.ceil(width)), np.zeros((bins, length + 1))
        for index, sample in itertools.product(range(bins), range(count)):
            at = start + width * (index + (sample + 0.5) / count)
            if -1 <= at <= length:
                low, fraction = divmod(min(max(at, 0), length - 1), 1)
                weights[index, int(low) : int(low) + 2] += (
                    np.array([1 - fraction, fraction]) / count
                )
        return weights[:, :-1]

    x0, y0, x1, y1 = map(float, box)
    return jnp.einsum("py,yxc,qx->pqc", axis(y0, y1, x.shape[0]), x, axis(x0, x1, x.shape[1]))


def iou(first, second):
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(
        first[:, None, :2], second[:, :2]
    )
    shared = sides.clip(0).prod(-1)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(-1) for boxes in (first, second)]
    return shared / np.maximum(areas[0][:, None] + areas[1] - shared, 1e-20)


def nms(boxes, scores, classes, valid, threshold):
    covers, kept = (iou(boxes, boxes) > threshold) & (classes[:, None] == classes), []
    for index in np.argsort(-scores, kind="stable"):
        if valid[index] and not covers[kept, index].any():
            kept.append(index)
    return kept


def conv4d(x, kernel):
    """One banded matrix for each axis, which picks the cell that each tap reads."""
    bands = [
        np.stack([np.eye(size, k=tap - taps // 2, dtype=np.float32) for tap in range(taps)])
        for size, taps in zip(x.shape[1:5], kernel.shape, strict=False)
    ]
    return jnp.einsum("pai,qbj,rck,sdl,nijklx,pqrsxf->nabcdf", *bands, x, kernel)
