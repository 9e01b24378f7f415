"""2-D convolution with PyTorch's symmetric padding."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from freqjax.ops.conv_gradient import kernel_gradient
from freqjax.ops.maps import on_any_mesh
from freqjax.ops.multilinear import contract


@on_any_mesh
def conv2d(
    x: jax.Array, kernel: jax.Array, *, stride: int = 1, dilation: int = 1, groups: int = 1
) -> jax.Array:
    """[B, H, W, C], [kh, kw, C / groups, F] -> [B, ceil(H / stride), ceil(W / stride), F].

    The kernel's sides are odd.
    """
    if kernel.shape[:2] == (1, 1) and stride > 1 and groups == 1:
        # The GPU compiler of jax 0.10 aborts when it fuses such a slice into a matmul.
        return jax.lax.platform_dependent(
            x,
            kernel,
            cpu=lambda x, kernel: conv2d(x[:, ::stride, ::stride], kernel),
            default=functools.partial(_convolve, dilation=1, stride=stride),
        )
    if groups > 1 and kernel.shape[2] > 1:
        grouped = functools.partial(_convolve, dilation=dilation, stride=stride, groups=groups)
        return _on_each_shard(grouped, x, kernel)
    if groups > 1 or stride > 1 or x.size == 0:
        return _convolve(x, kernel, dilation, stride, groups)
    # Inside `shard_map`, this makes the kernel vary as `x` does, so that its gradient is summed.
    return _dense(x, kernel + jnp.zeros_like(x, shape=()), dilation)


def _on_each_shard(
    convolve: Callable[[jax.Array, jax.Array], jax.Array], x: jax.Array, kernel: jax.Array
) -> jax.Array:
    """Splits the batch over the mesh by hand, if it divides.

    For groups of several channels, XLA would have every device convolve the whole batch
    (openxla/xla#47945).
    """
    mesh = jax.typeof(x).sharding.mesh
    if mesh.size <= 1 or not mesh.are_all_axes_auto or len(x) % mesh.size:
        return convolve(x, kernel)
    rows, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    return jax.shard_map(convolve, mesh=mesh, in_specs=(rows, whole), out_specs=rows)(x, kernel)


def _convolve(
    x: jax.Array, kernel: jax.Array, dilation: int, stride: int = 1, groups: int = 1
) -> jax.Array:
    if kernel.shape[:2] == (1, 1) and stride == groups == 1:
        return x @ kernel[0, 0]
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=[(side // 2 * dilation,) * 2 for side in kernel.shape[:2]],
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )


@functools.partial(jax.jit, static_argnums=2)
def _dense(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    """A convolution at stride 1 with one group, whose kernel has a faster gradient on the CPU."""
    convolve = functools.partial(_convolve, dilation=dilation)
    x_shape, kernel_shape = x.shape, kernel.shape

    def of_x(cotangent: jax.Array, kernel: jax.Array) -> jax.Array:
        like = jnp.zeros_like(cotangent, shape=x_shape)
        return jax.linear_transpose(lambda x: convolve(x, kernel), like)(cotangent)[0]

    def by_xla(cotangent: jax.Array, x: jax.Array) -> jax.Array:
        like = jnp.zeros_like(cotangent, shape=kernel_shape)
        return jax.linear_transpose(lambda kernel: convolve(x, kernel), like)(cotangent)[0]

    def by_matmuls(cotangent: jax.Array, x: jax.Array) -> jax.Array:
        return kernel_gradient(x, cotangent, kernel_shape[:2], dilation).astype(cotangent.dtype)

    def of_kernel(cotangent: jax.Array, x: jax.Array) -> jax.Array:
        return jax.lax.platform_dependent(cotangent, x, cpu=by_matmuls, default=by_xla)

    return contract((convolve, of_x, of_kernel), None, x, kernel)
