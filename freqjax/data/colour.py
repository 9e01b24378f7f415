"""Colour jitter and normalisation. The host draws the jitter, and the device applies it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from freqjax.pixels import MEAN, STD


def draw_jitter(rng: np.random.Generator) -> np.ndarray:
    """Float32 [5]: brightness, early contrast, saturation, hue in turns, and late contrast.

    Each change has probability 1/2, and contrast comes early or late with equal odds.
    """
    neutral = (0, 1, 1, 0)
    drawn = (rng.uniform(-32, 32), *rng.uniform(0.5, 1.5, 2), rng.integers(-18, 18) / 180)
    brightness, contrast, saturation, hue = np.where(rng.random(4) < 0.5, drawn, neutral)
    early, late = (contrast, 1) if rng.random() < 0.5 else (1, contrast)
    return np.array([brightness, early, saturation, hue, late], np.float32)


def apply_jitter(images: jax.Array, jitter: jax.Array) -> jax.Array:
    """RGB [B, H, W, 3] from 0 to 255 and `draw_jitter` rows [B, 5] -> float32 in that range."""
    brightness, early, saturation, turn, late = jitter.T[:, :, None, None, None]
    rgb = jnp.clip(jnp.clip(images.astype(jnp.float32) + brightness, 0, 255) * early, 0, 255)
    red, green, blue = jnp.split(rgb, 3, axis=-1)
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    # Hue in sixths of a turn: where the largest channel's sector starts, plus the way into it.
    sector = jnp.where(value == red, 0, jnp.where(value == green, 2, 4))
    lean = jnp.where(value == red, green - blue, jnp.where(value == green, blue - red, red - green))
    hue = sector + lean / jnp.maximum(chroma, 1e-6) + 6 * turn
    phase = hue + jnp.array([5.0, 3.0, 1.0]).reshape(1, 1, 1, 3)
    phase -= 6 * jnp.floor(phase / 6)
    depth = jnp.clip(jnp.minimum(phase, 4 - phase), 0, 1)
    return jnp.clip((value - jnp.minimum(chroma * saturation, value) * depth) * late, 0, 255)


def apply_standard_jitter(standard: jax.Array, jitter: jax.Array) -> jax.Array:
    """Changes only the brightness and contrast of standardised bands [B, H, W, C].

    Brightness moves by as many standard deviations as it would in a photograph.
    """
    brightness, early, _, _, late = jitter.T[:, :, None, None, None]
    return (standard + brightness / (sum(STD) / 3)) * (early * late)


def normalise(images: jax.Array, extents: jax.Array | None = None) -> jax.Array:
    """Standardises RGB [B, H, W, 3], and zeroes all beyond each (height, width) in `extents`."""
    return zero_padding(standardise(images, MEAN, STD), extents)


def standardise(images: jax.Array, mean: Sequence[float], std: Sequence[float]) -> jax.Array:
    """[..., C] as float32, less each band's `mean` and divided by its `std`."""
    centre, spread = (jnp.array(x, jnp.float32, ndmin=images.ndim) for x in (mean, std))
    return (images.astype(jnp.float32) - centre) / spread


def zero_padding(images: jax.Array, extents: jax.Array | None) -> jax.Array:
    """Zeroes [B, H, W, C] beyond each (height, width) in `extents` [B, 2], if those are given."""
    if extents is None:
        return images
    _, height, width, _ = images.shape
    rows = jnp.arange(height)[None] < extents[:, :1]
    columns = jnp.arange(width)[None] < extents[:, 1:]
    return jnp.where(rows[:, :, None, None] & columns[:, None, :, None], images, 0)
