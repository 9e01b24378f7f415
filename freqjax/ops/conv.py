"""2-D convolution with PyTorch's symmetric padding."""

import jax

from freqjax.ops.maps import on_any_mesh


@on_any_mesh
def conv2d(x: jax.Array, kernel: jax.Array, *, stride: int = 1, dilation: int = 1) -> jax.Array:
    """[B, H, W, C], [k, k, C, F] -> [B, ceil(H / stride), ceil(W / stride), F], for odd k."""
    size = kernel.shape[0]
    if size == 1:  # On the CPU a matmul's weight gradient is three times as fast.
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    radius = size // 2 * dilation
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(radius, radius)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
