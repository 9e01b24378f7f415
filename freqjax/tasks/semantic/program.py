"""The exported program: `Predictor`'s padding, windows and mirroring, at one static size."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from freqjax import ops
from freqjax.data.geometry import scaled_size
from freqjax.errors import InputError
from freqjax.tasks.base import Program
from freqjax.tasks.predicting import pad_images, with_extents
from freqjax.tasks.semantic.views import WHOLE_PIXELS, Axis, Tiling, View, padded_side

Network = Callable[[jax.Array, jax.Array], jax.Array]  # Tiles and extents -> logits.


def make_program(
    network: Network,
    tiling: Tiling,
    crop_size: tuple[int, ...],
    size: tuple[int, ...],
    blank_images: Callable[[tuple[int, ...]], jax.ShapeDtypeStruct],
) -> Program:
    """By default of one window's size, or else of the training crop's."""
    multiple = tiling.multiple or 1
    usual = tiling.window or tuple(side + -side % multiple for side in crop_size)
    height, width = size = size or usual
    _check(tiling, size, is_usual=size == usual)
    unscaled = dataclasses.replace(
        tiling, base_size=(), multiple=0 if tiling.window else tiling.multiple
    )
    view = unscaled.views((height, width))[0]
    tile = view.vertical.side, view.horizontal.side
    slides = height > tile[0] or width > tile[1]

    def label(images: jax.Array, extents: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The logits to give out, and those of each pixel."""
        if slides:
            logits = _slide(network, view, pad_images(images, tile), extents)[:, :height, :width]
            return logits, logits
        logits = network(pad_images(images, tile), extents)
        return logits, ops.resize(logits, tile)[:, :height, :width]

    def segment(images: jax.Array, extents: jax.Array) -> dict[str, jax.Array]:
        logits, scores = label(images, extents)
        if tiling.flip:
            mirrored = _mirror(label(_mirror(images, extents), extents)[1], extents)
            scores = jax.nn.softmax(scores) + jax.nn.softmax(mirrored)
        return {"logits": logits, "labels": scores.argmax(-1)}

    segment.__doc__ = _describe(tiling, view, slides)
    return segment, with_extents(blank_images(size))


def _check(tiling: Tiling, size: tuple[int, ...], is_usual: bool) -> None:
    """The program cannot resize as the predictor does."""
    if tiling.scales != (1,):
        raise InputError(
            f"With eval.scales={tiling.scales}, predict resizes each image, which the exported "
            "program cannot. Add --config.eval.scales=1."
        )
    if is_usual:
        return
    if (scaled := scaled_size(size, tiling.base_size, 1)) != size:
        raise InputError(
            f"predict first scales an image of {size} to {scaled}, to fit the base_size "
            f"{tiling.base_size}, so the program would label it differently. Use "
            f"--size={scaled[0]},{scaled[1]}, or add --config.eval.base_size={size[0]},{size[1]}."
        )
    if tiling.multiple and any(side % tiling.multiple for side in size):
        raise InputError(
            f"predict stretches each side to a multiple of eval.multiple={tiling.multiple}, so "
            "each side of --size must be one."
        )


def _mirror(x: jax.Array, extents: jax.Array) -> jax.Array:
    """Flips [B, H, W, C] within each one's width."""
    columns = (extents[:, 1:] - 1 - jnp.arange(x.shape[2])) % x.shape[2]
    return jax.vmap(functools.partial(jnp.take, axis=1))(x, columns)


def _window(axis: Axis, index: jax.Array, lengths: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Where a window starts in images of these `lengths`, and whether they need it."""
    last = jnp.maximum(lengths - axis.side, 0)
    return jnp.minimum(index * axis.stride, last), (index - 1) * axis.stride < last


def _slide(network: Network, view: View, images: jax.Array, extents: jax.Array) -> jax.Array:
    """Each pixel's mean logits over the windows that `Axis.starts` gives for its own image."""
    y, x = view.vertical, view.horizontal
    tile, columns = (y.side, x.side), len(x.starts)
    inner = jnp.minimum(extents, jnp.array(tile))

    @jax.vmap
    def cut(array: jax.Array, top: jax.Array, left: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(array, (top, left, 0), (*tile, array.shape[-1]))

    @jax.vmap
    def paste(array: jax.Array, part: jax.Array, top: jax.Array, left: jax.Array) -> jax.Array:
        return jax.lax.dynamic_update_slice(array, part, (top, left, 0))

    def add(index: jax.Array, sums: jax.Array) -> jax.Array:
        top, is_row = _window(y, index // columns, extents[:, 0])
        left, is_column = _window(x, index % columns, extents[:, 1])
        logits = ops.resize(network(cut(images, top, left), inner), tile)
        counted = jnp.concatenate([logits, jnp.ones_like(logits[..., :1])], axis=-1)
        counted = jnp.where((is_row & is_column)[:, None, None, None], counted, 0)
        return paste(sums, cut(sums, top, left) + counted, top, left)

    classes = jax.eval_shape(network, images[:, : y.side, : x.side], inner).shape[-1]
    sums = jnp.zeros((*images.shape[:3], classes + 1))  # The last channel counts the windows.
    sums = jax.lax.fori_loop(0, len(y.starts) * columns, add, sums)
    return sums[..., :-1] / jnp.maximum(sums[..., -1:], 1)


def _describe(tiling: Tiling, view: View, slides: bool) -> str:
    y, x = view.vertical, view.horizontal
    conditions = [f"is at most {y.length} high and {x.length} wide"]
    if slides and not tiling.window:
        conditions.append(f"has over {WHOLE_PIXELS:,} pixels")
    elif tiling.multiple and not tiling.window:
        conditions = [f"is exactly {y.length} high and {x.length} wide"]
    elif not tiling.window:
        low = [next(n for n in range(1, a.side + 1) if padded_side(n) == a.side) for a in (y, x)]
        conditions = [
            f"is {low[0]} to {y.length} high and {low[1]} to {x.length} wide. `predict` pads a "
            "smaller one less, and padding changes the result"
        ]
    if tiling.multiple and tiling.window:
        conditions.append(f"has sides that are multiples of {tiling.multiple}")
    if tiling.base_size:
        conditions.append(
            f"just fits a long side of {max(tiling.base_size)} and a short side of "
            f"{min(tiling.base_size)}. `predict` scales any other to that first"
        )
    logits = (
        f"at each pixel, as the mean over windows of {y.side}x{x.side}"
        if slides
        else f"at the head's stride, of the image padded to {y.side}x{x.side}"
    )
    mirror = ", which also count the mirror image" if tiling.flip else ""
    return (
        "`images` are padded beyond each one's (height, width) in `extents`.\n\n"
        f"`logits` are {logits}. Each pixel has one of `labels`{mirror}.\n\n"
        "Up to rounding, the labels are those of `freqjax predict` for an image that:\n\n"
        + "\n".join(f"- {condition}." for condition in conditions)
    )
