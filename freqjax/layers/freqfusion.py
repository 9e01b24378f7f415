"""Frequency-aware feature fusion (Chen et al., TPAMI 2024)."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import Dtype

from freqjax import ops
from freqjax.errors import InputError, check_choice
from freqjax.layers.conv import Conv, apply_together
from freqjax.layers.offsets import OffsetGenerator
from freqjax.ops.maps import as_batch, unit_length, widen, with_rank
from freqjax.ops.resize import METHODS

_SIZES = ("lowpass_kernel", "highpass_kernel", "encoder_kernel")
_COUNTS = ("compressed_channels", "encoder_dilation", "feature_resample_group")
_WINDOW_DEVIATION = 0.6  # In cells of the coarse map.


class FreqFusion(nn.Module):
    """Prepares a fine and a coarse feature map to be added or concatenated.

    The coarse map is upsampled by adaptive low-pass filters and resampled at learnt offsets; the
    fine map is sharpened by adaptive high-pass filters. Options keep the authors' names. The
    filters and offsets are sown into "intermediates" as `lowpass`, `highpass` and `offsets`.

    Attributes:
        compressed_channels: Width of the maps that the generators read.
        lowpass_kernel: Side of the low-pass filters.
        highpass_kernel: Side of the high-pass filters.
        encoder_kernel: Side of the generators' convolutions.
        encoder_dilation: Dilation of the two filter generators' convolutions.
        hamming_window: Taper the filters with a Hamming window.
        semi_conv: Encode each resolution on its own and upsample by filtering. If off, encode the
            sum of both, and resize `lr` by `upsample_mode` before filtering it.
        comp_feat_upsample: Enhanced initial fusion: filter the compressed maps too. Read only with
            `semi_conv`.
        upsample_mode: "nearest", "bilinear" or "bicubic". Read only without `semi_conv`.
        align_corners: As in PyTorch, for `upsample_mode`.
        use_high_pass: If off, `hr` is returned unfiltered. Enhanced initial fusion needs it.
        hr_residual: Add `hr` to its high-pass part.
        feature_resample: Use the offset generator.
        feature_resample_group: Offsets for each pixel. Must divide the channels of `lr`.
        feature_resample_norm: Apply GroupNorm to the offset generator's inputs.
        direction_feat: "sim_concat", or "sim" as in the authors' SegNeXt.
        padding: "zeros" as in the CUDA kernel that trained the authors' weights, or "reflect" as
            in their pure-PyTorch fallback.
        dtype: Type of the computation and results; by default that of inputs and parameters.
            Filters and offsets are always float32 or wider.
        param_dtype: Type of the parameters.
        code_length: Our own. If not 0, each pixel of the compressed maps is scaled to this length.
            Large inputs then cannot saturate the filters, which would stop them learning.
        centred_window: Our own. Tapers each low-pass filter by a Gaussian about its pixel's place
            in `lr`, so that training starts near bilinear upsampling. Read only with `semi_conv`.
    """

    compressed_channels: int = 64
    lowpass_kernel: int = 5
    highpass_kernel: int = 3
    encoder_kernel: int = 3
    encoder_dilation: int = 1
    hamming_window: bool = True
    semi_conv: bool = True
    comp_feat_upsample: bool = True
    upsample_mode: str = "nearest"
    align_corners: bool = False
    use_high_pass: bool = True
    hr_residual: bool = True
    feature_resample: bool = True
    feature_resample_group: int = 4
    feature_resample_norm: bool = True
    direction_feat: str = "sim_concat"
    padding: str = "zeros"
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    code_length: float = 0.0
    centred_window: bool = False

    @nn.compact
    def __call__(self, hr: jax.Array, lr: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Fuses `hr` [..., H, W, Ch] and `lr` [..., ceil(H/2), ceil(W/2), Cl].

        With `semi_conv` and `feature_resample` both off, the two sizes are free.

        Returns:
            The sharpened `hr` [..., H, W, Ch] and the upsampled `lr` [..., H, W, Cl].
        """
        shape = hr.shape[:-1]
        dtype = self.dtype or jnp.result_type(hr, lr, self.param_dtype)
        fine, coarse = as_batch(hr, "hr").astype(dtype), as_batch(lr, "lr").astype(dtype)
        self._check_options()
        self._check_shapes(hr.shape, lr.shape)

        types: dict[str, Any] = {"dtype": dtype, "param_dtype": self.param_dtype}
        compressor = functools.partial(Conv, self.compressed_channels, 1, **types)
        hr_code = compressor(name="hr_channel_compressor")(fine)
        lr_code = compressor(name="lr_channel_compressor")(coarse)
        if self.code_length:
            hr_code, lr_code = (unit_length(x) * self.code_length for x in (hr_code, lr_code))
        encoders = [self._encoder(self.lowpass_kernel, "content_encoder", dtype)]
        if self.use_high_pass:
            encoders.append(self._encoder(self.highpass_kernel, "content_encoder2", dtype))
        if self.semi_conv and self.comp_feat_upsample:
            hr_code, filters = self._enhanced_filters(encoders, hr_code, lr_code)
        else:
            filters = self._plain_filters(encoders, hr_code, lr_code)

        self.sow("intermediates", "lowpass", filters[0])
        coarse = self._upsample(coarse, filters[0])
        if self.use_high_pass:
            self.sow("intermediates", "highpass", filters[1])
            fine = self._sharpen(fine, filters[1], residual=self.hr_residual)
        if self.feature_resample:
            offsets = OffsetGenerator(
                groups=self.feature_resample_group,
                kernel_size=self.encoder_kernel,
                normalise=self.feature_resample_norm,
                direction_feat=self.direction_feat,
                name="dysampler",
                **types,
            )(hr_code, lr_code)
            self.sow("intermediates", "offsets", offsets)
            coarse = ops.resample(coarse, offsets)
        return fine.reshape(hr.shape), coarse.reshape(*shape, lr.shape[-1])

    def _encoder(self, size: int, name: str, dtype: Dtype) -> Conv:
        return Conv(
            size**2,
            self.encoder_kernel,
            dilation=self.encoder_dilation,
            kernel_init=nn.initializers.normal(0.001),
            dtype=dtype,
            param_dtype=self.param_dtype,
            name=name,
        )

    def _enhanced_filters(
        self, encoders: list[Conv], hr_code: jax.Array, lr_code: jax.Array
    ) -> tuple[jax.Array, list[jax.Array]]:
        """The sharpened `hr_code`, and the low-pass and high-pass filters."""
        encode_low, encode_high = encoders
        low_from_lr, high_from_lr = map(widen, apply_together(encoders, lr_code))
        high_from_hr = encode_high(hr_code)
        hr_code = self._sharpen(hr_code, self._normalise(high_from_hr), residual=True)
        low_from_hr = encode_low(hr_code)
        low = self._lowpass(low_from_hr + self._upsample(low_from_lr, self._lowpass(low_from_hr)))
        high = self._normalise(high_from_hr + self._upsample(high_from_lr, low))
        return hr_code, [low, high]

    def _plain_filters(
        self, encoders: list[Conv], hr_code: jax.Array, lr_code: jax.Array
    ) -> list[jax.Array]:
        """One set of filters for each encoder, from maps joined by nearest upsampling."""
        enlarge = functools.partial(ops.resize, size=hr_code.shape[1:3], method="nearest")
        if not self.semi_conv:
            return [
                self._normalise(x) for x in apply_together(encoders, hr_code + enlarge(lr_code))
            ]
        fine, coarse = apply_together(encoders, hr_code), apply_together(encoders, lr_code)
        low, *high = (a + enlarge(b) for a, b in zip(fine, coarse, strict=True))
        return [self._lowpass(low), *map(self._normalise, high)]

    def _lowpass(self, logits: jax.Array) -> jax.Array:
        """Logits [B, H, W, k*k] -> low-pass filters that sum to 1.

        The centred window peaks at each fine pixel's own place, which lies a quarter of a coarse
        cell before that cell's centre in even rows and columns, and a quarter after it in odd ones.
        """
        if not self.centred_window:
            return self._normalise(logits)
        logits, taps = widen(logits), np.arange(self.lowpass_kernel) - self.lowpass_kernel // 2
        rows, columns = (
            jnp.asarray((taps - (np.arange(side)[:, None] % 2 - 0.5) / 2) ** 2, logits.dtype)
            for side in logits.shape[1:3]
        )
        squares = jax.lax.collapse(rows[:, None, :, None] + columns[None, :, None, :], 2)
        return nn.softmax(logits - squares[None] / (2 * _WINDOW_DEVIATION**2))

    def _normalise(self, logits: jax.Array) -> jax.Array:
        """Logits [B, H, W, k*k] -> filters that sum to 1."""
        logits = widen(logits)
        if self.hamming_window:
            window = np.hamming(round(logits.shape[-1] ** 0.5))
            taper = jnp.asarray(np.log(np.outer(window, window)).ravel(), logits.dtype)
            logits += with_rank(taper, logits)
        return nn.softmax(logits)

    def _sharpen(self, x: jax.Array, filters: jax.Array, *, residual: bool) -> jax.Array:
        """Gives x - blur(x), plus x if `residual`. Folding x into the centre tap saves a pass."""
        taps = self.highpass_kernel**2
        identity = (1 + residual) * jax.nn.one_hot(taps // 2, taps, dtype=filters.dtype)
        return ops.carafe(
            x,
            with_rank(identity, filters) - filters,
            kernel_size=self.highpass_kernel,
            padding=self.padding,
        )

    def _upsample(self, x: jax.Array, filters: jax.Array) -> jax.Array:
        """Low-pass filters `x` up to the size of `filters`."""
        _, height, width, _ = filters.shape
        if self.semi_conv:
            filters = jnp.pad(filters, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)])
        else:
            x = ops.resize(
                x, (height, width), method=self.upsample_mode, align_corners=self.align_corners
            )
        out = ops.carafe(x, filters, kernel_size=self.lowpass_kernel, padding=self.padding)
        return out[:, :height, :width]

    def _check_options(self) -> None:
        check_choice("upsample_mode", self.upsample_mode, METHODS)
        for name in (*_SIZES, *_COUNTS):
            value = getattr(self, name)
            if value < 1 or (name in _SIZES and value % 2 == 0):
                kind = "odd and positive" if name in _SIZES else "positive"
                raise InputError(f"{name} must be {kind}, got {value}.")
        if self.semi_conv and self.comp_feat_upsample and not self.use_high_pass:
            raise InputError(
                "Enhanced initial fusion needs the high-pass filters: with use_high_pass=False, "
                "also set comp_feat_upsample=False."
            )

    def _check_shapes(self, hr: tuple[int, ...], lr: tuple[int, ...]) -> None:
        if hr[:-3] != lr[:-3]:
            raise InputError(f"hr {list(hr)} and lr {list(lr)} must have the same batch axes.")
        half = tuple((side + 1) // 2 for side in hr[-3:-1])
        if (self.semi_conv or self.feature_resample) and lr[-3:-1] != half:
            raise InputError(
                f"For channels-last hr {list(hr)}, lr must be {half[0]}x{half[1]}, not {list(lr)}. "
                "Other sizes need semi_conv=False and feature_resample=False."
            )
        if self.feature_resample and lr[-1] % self.feature_resample_group:
            raise InputError(
                f"feature_resample_group={self.feature_resample_group} must divide the "
                f"{lr[-1]} channels of lr."
            )
