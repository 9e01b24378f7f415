"""ResNet's residual blocks."""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax.errors import InputError
from freqjax.layers.conv import Conv, he_normal
from freqjax.layers.grc import GatedShift
from freqjax.layers.norm import BatchNorm
from freqjax.ops.shift import global_shift, shifted_channels


@dataclasses.dataclass(frozen=True)
class Shift:
    """The options of `ops.global_shift`."""

    grid: Sequence[int] = (4, 4)
    portion: float = 0.5
    wrap: str = "patches"


class ResidualBlock(nn.Module):
    """A basic block (3x3, 3x3) or a bottleneck (1x1, 3x3, 1x1 to four times the width).

    Attributes:
        planes: Width inside the block.
        stride: Stride of the first 3x3 convolution and of the shortcut.
        dilations: Dilation of the first 3x3 convolution, and of a basic block's second.
        shift: If given, `conv2` is a global receptive convolution.
        frozen_norm: Freeze every BatchNorm.
        stride_in_1x1: A bottleneck strides in its first convolution instead.
        groups: Of a bottleneck's 3x3 convolution.
        inner: The width of that, if not `planes`.
        gated: The `shift` is a `GatedShift`.
    """

    planes: int
    bottleneck: bool
    stride: int = 1
    dilations: tuple[int, int] = (1, 1)
    shift: Shift | None = None
    frozen_norm: bool = False
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    stride_in_1x1: bool = False
    groups: int = 1
    inner: int = 0
    gated: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        """[B, H, W, C] -> [B, ceil(H / stride), ceil(W / stride), planes or 4 * planes]."""
        first, second = self.dilations
        if self.bottleneck:
            early, late = (self.stride, 1) if self.stride_in_1x1 else (1, self.stride)
            convs = [
                self._conv("conv1", self.inner or self.planes, 1, early),
                self._conv("conv2", self.inner or self.planes, 3, late, first),
                self._conv("conv3", 4 * self.planes, 1),
            ]
        else:
            convs = [
                self._conv("conv1", self.planes, 3, self.stride, first),
                self._conv("conv2", self.planes, 3, 1, second),
            ]
        y = x
        for number, conv in enumerate(convs[:-1], start=1):
            y = nn.relu(self._norm(f"bn{number}")(conv(y), train=train))
        # A zero scale starts each block as the identity.
        y = self._norm(f"bn{len(convs)}", zero=not self.frozen_norm)(convs[-1](y), train=train)
        if self.stride != 1 or x.shape[-1] != y.shape[-1]:
            x = self._conv("downsample_0", y.shape[-1], 1, self.stride)(x)
            x = self._norm("downsample_1")(x, train=train)
        return nn.relu(x + y)

    def _norm(self, name: str, zero: bool = False) -> BatchNorm:
        init = nn.initializers.zeros if zero else nn.initializers.ones
        return BatchNorm(self.frozen_norm, init, self.param_dtype, name=name)

    def _conv(
        self, name: str, features: int, size: int, stride: int = 1, dilation: int = 1
    ) -> Callable[[jax.Array], jax.Array]:
        conv = Conv(
            features,
            size,
            stride,
            dilation,
            use_bias=False,
            kernel_init=he_normal,
            dtype=self.dtype,
            param_dtype=self.param_dtype,
            groups=self.groups if name == "conv2" else 1,
            name=name,
        )
        if name != "conv2" or (shift := self.shift) is None:
            return conv
        if shifted_channels(features, shift.grid, shift.portion) == 0:
            raise InputError(
                f"GRC would move none of the {features} channels of {self.name}: each patch of "
                f"the grid {shift.grid} needs one. Use a smaller grid or a larger portion."
            )
        options = dataclasses.asdict(shift)
        if self.gated:
            gated = GatedShift(**options, param_dtype=self.param_dtype, name="shift")
            return lambda x: conv(gated(x))
        return lambda x: conv(global_shift(x, **options))
