"""Mask R-CNN's own mask head, the baseline of DCT-Mask."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from flax.typing import Dtype

from freqjax.layers.conv import Conv
from freqjax.layers.dct_head import MaskTrunk
from freqjax.ops.maps import widen


class _Deconv(nn.Module):
    """A transposed convolution whose kernel [size, size, out, in] is as wide as its stride."""

    features: int
    size: int
    dtype: Dtype | None
    param_dtype: Dtype

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, height, width, channels = x.shape
        init = nn.initializers.variance_scaling(2.0, "fan_in", "normal")  # He's, as in PyTorch.
        shape = (self.size, self.size, self.features, channels)
        kernel = self.param("kernel", init, shape, self.param_dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), self.param_dtype)
        x, kernel, bias = promote_dtype(x, kernel, bias, dtype=self.dtype)
        y = jnp.einsum("byxc,ijfc->byxijf", x, kernel) + jnp.expand_dims(bias, range(5))
        return y.swapaxes(2, 3).reshape(batch, self.size * height, self.size * width, self.features)


class GridMaskHead(MaskTrunk):
    """Predicts a grid of logits for each class, at `scale` times the size of its input."""

    num_classes: int = 80
    scale: int = 2

    @nn.compact
    def __call__(self, roi_features: jax.Array, classes: jax.Array) -> jax.Array:
        """[..., P, P, C] and each RoI's class [...] -> its logits [..., scale * P, scale * P]."""
        upsample = _Deconv(self.features, self.scale, self.dtype, self.param_dtype, name="deconv")
        x = nn.relu(upsample(self._convolve(roi_features)))
        predictor = Conv(
            self.num_classes,
            1,
            kernel_init=nn.initializers.normal(0.001),
            param_dtype=self.param_dtype,
            name="predictor",
        )
        kernel, bias = predictor.weights(self.features)
        assert bias is not None
        chosen = jax.nn.one_hot(classes.ravel(), self.num_classes)
        rows = jnp.matmul(chosen, jnp.vstack([kernel[0, 0], bias]).T, precision="highest")
        logits = jnp.einsum("ryxc,rc->ryx", widen(x), rows[:, :-1]) + rows[:, -1, None, None]
        return logits.reshape(*classes.shape, *logits.shape[1:])
