"""The mask head of DCT-Mask (Shen et al., CVPR 2021), and ours without dense layers."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.layers.conv import Conv, he_normal
from freqjax.layers.dense import exact_dense, flat_dense, lecun_uniform
from freqjax.ops.maps import as_batch


class MaskTrunk(nn.Module):
    """The 3x3 convolutions with which a mask head begins."""

    features: int = 256
    num_convs: int = 4
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    def _convolve(self, roi_features: jax.Array) -> jax.Array:
        x = as_batch(roi_features, "roi_features")
        for number in range(1, self.num_convs + 1):
            conv = Conv(
                self.features,
                3,
                kernel_init=he_normal,
                dtype=self.dtype,
                param_dtype=self.param_dtype,
                name=f"mask_fcn{number}",
            )
            x = nn.relu(conv(x))
        return x


class DCTMaskHead(MaskTrunk):
    """Predicts each RoI's mask, whatever its class, as the vector that `ops.dct_encode` gives.

    Attributes:
        features: Width of the convolutions.
        num_convs: Their number.
        hidden_features: Width of the two hidden dense layers.
        num_coefficients: Length N of the vector.
    """

    hidden_features: int = 1024
    num_coefficients: int = 300

    @nn.compact
    def __call__(self, roi_features: jax.Array) -> jax.Array:
        """[..., P, P, C] -> [..., num_coefficients]. The last layer is float32 in any `dtype`."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        x = self._convolve(roi_features)
        x = nn.relu(flat_dense(self.hidden_features, name="predictor_fc1", **types)(x))
        hidden = nn.Dense(
            self.hidden_features, kernel_init=lecun_uniform, name="predictor_fc2", **types
        )
        output = exact_dense(self.num_coefficients, 0.001, self.param_dtype, "predictor_fc3")
        return output(nn.relu(hidden(x))).reshape(*roi_features.shape[:-3], self.num_coefficients)


class ConvDCTMaskHead(MaskTrunk):
    """Our own: gives the same vector as `DCTMaskHead`, with weights that all positions share.

    Each cell predicts a block of a soft mask, and `ops.dct_encode` turns that into the vector. The
    paper's dense layers must learn that transform, which takes far more objects.

    Attributes:
        num_coefficients: Length N of the vector.
        mask_size: The side K of the masks that the vectors encode.
        block: The side of each cell's block.
    """

    num_coefficients: int = 300
    mask_size: int = 128
    block: int = 4

    @nn.compact
    def __call__(self, roi_features: jax.Array) -> jax.Array:
        """[..., P, P, C] -> [..., num_coefficients]. The last layer is float32 in any `dtype`."""
        x = self._convolve(roi_features)
        logits = exact_dense(self.block**2, 0.001, self.param_dtype, "predictor")(x)
        count, cells, side = len(x), x.shape[1], x.shape[1] * self.block
        blocks = logits.reshape(count, cells, cells, self.block, self.block)
        masks = nn.sigmoid(blocks.swapaxes(2, 3).reshape(count, side, side))
        # The orthonormal coefficients of a shape grow in proportion to the side of its mask.
        vectors = ops.dct_encode(masks, num_coefficients=self.num_coefficients)
        return (vectors * (self.mask_size / side)).reshape(*roi_features.shape[:-3], -1)
