"""ResNet (He et al., CVPR 2016) as a backbone for dense prediction."""

import re
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.errors import InputError, check_choice
from freqjax.layers.conv import Conv, he_normal
from freqjax.layers.norm import BatchNorm
from freqjax.models.backbones import parts
from freqjax.models.backbones.protocol import USUAL_STRIDES
from freqjax.models.backbones.residual import ResidualBlock, Shift

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
_DILATIONS = {32: (1, 1, 1, 1), 16: (1, 1, 1, 2), 8: (1, 1, 2, 4)}


class ResNet(nn.Module):
    """Returns the output of each of its four stages, numbered 1 to 4.

    Attributes:
        depth: 18 or 34 (basic blocks), 50 or 101 (bottlenecks).
        stem: "plain" (one 7x7 convolution) or "v1c" (three 3x3).
        output_stride: 32, or 16 or 8 with dilation in place of the last strides.
        grc_stages: The stages whose blocks use global receptive convolution.
        grc_grid: Its patches, as (rows, columns).
        grc_portion: Its share of moved channels.
        grc_wrap: "patches" or "torus".
        grc_gate: Use our `GatedShift`, so that training starts from the plain ResNet.
        frozen_stages: -1 for none, 0 for the stem, n for the stem and stages 1 to n.
        frozen_norm: Freeze the statistics, scale and bias of every BatchNorm.
        width: Planes of stage 1; each later stage doubles them.
        stem_width: Channels of the stem, if not `width`.
        blocks: Blocks in each stage, if not those of `depth`.
        num_stages: Stop after this many.
        remat: Keep only each block's input for the backward pass, and compute the rest again.
        stride_in_1x1: Bottlenecks stride in their first convolution, as in MSRA's weights.
        groups: With more than one, it is a ResNeXt.
        group_width: The channels of each group in stage 1 of that.
    """

    depth: int = 50
    stem: str = "plain"
    output_stride: int = 32
    grc_stages: Sequence[int] = ()
    grc_grid: Sequence[int] = (4, 4)
    grc_portion: float = 0.5
    grc_wrap: str = "patches"
    frozen_stages: int = -1
    frozen_norm: bool = False
    width: int = 64
    stem_width: int | None = None
    blocks: Sequence[int] | None = None
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    num_stages: int = 4
    remat: bool = False
    stride_in_1x1: bool = False
    groups: int = 1
    group_width: int = 8
    grc_gate: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool) -> list[jax.Array]:
        """Normalised images [B, H, W, C] -> each stage's map, from stride 4 to `output_stride`."""
        self._check_options()
        x = self._stop_if_frozen(0, ops.max_pool(self._stem(images, train)))
        shift = Shift(self.grc_grid, self.grc_portion, self.grc_wrap)
        stages = zip(self._blocks, _DILATIONS[self.output_stride], strict=False)
        features = []

        def run(block: ResidualBlock, x: jax.Array) -> jax.Array:
            return block(x, train=train)

        for stage, (count, dilation) in enumerate(stages, start=1):
            for index in range(count):
                block = ResidualBlock(
                    planes=self.width * 2 ** (stage - 1),
                    bottleneck=self.depth >= 50,
                    stride=2 if index == 0 and stage > 1 and dilation == 1 else 1,
                    # The convolution that lost its stride keeps the previous stage's dilation.
                    dilations=(dilation if index else max(dilation // 2, 1), dilation),
                    shift=shift if stage in self.grc_stages else None,
                    frozen_norm=self.frozen_norm or stage <= self.frozen_stages,
                    dtype=self.dtype,
                    param_dtype=self.param_dtype,
                    stride_in_1x1=self.stride_in_1x1,
                    groups=self.groups,
                    inner=self.groups * self.group_width * 2 ** (stage - 1) * (self.groups > 1),
                    gated=self.grc_gate,
                    name=f"layer{stage}_{index}",
                )
                x = nn.remat(run)(block, x) if self.remat else run(block, x)
            x = self._stop_if_frozen(stage, x)
            features.append(x)
        return features

    @property
    def strides(self) -> tuple[int, ...]:
        """As in `Backbone`. A dilated stage has the stride of the one before."""
        return tuple(min(s, self.output_stride) for s in USUAL_STRIDES[: self.num_stages])

    @property
    def size_multiple(self) -> int:
        """It takes any size."""
        return 1

    @property
    def unused_in_torch(self) -> tuple[str, ...]:
        """Prefixes of the keys in published files that this module has no use for."""
        return (
            "fc.",
            "fc1000.",
            "pred.",
            "head.",
            *(f"layer{n + 1}." for n in range(self.num_stages, 4)),
        )

    @nn.nowrap
    def is_frozen(self, path: Sequence[str]) -> bool:
        """As in `Backbone`."""
        is_norm = path[-1] not in ("kernel", "gate")
        return _locate(path)[0] <= self.frozen_stages or (self.frozen_norm and is_norm)

    @nn.nowrap
    def layers_above(self, path: Sequence[str]) -> int | None:
        """As in `Backbone`."""
        if path[-1] == "gate":
            return None
        return parts.blocks_above(self._blocks, *_locate(path))

    @property
    def _blocks(self) -> Sequence[int]:
        return (self.blocks or _BLOCKS[self.depth])[: self.num_stages]

    def _stop_if_frozen(self, stage: int, x: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(x) if stage <= self.frozen_stages else x

    def _stem(self, x: jax.Array, train: bool) -> jax.Array:
        width = self.stem_width or self.width
        if self.stem == "plain":
            layers = [("conv1", "bn1", width, 7, 2)]
        else:
            layers = [
                ("stem_0", "stem_1", width // 2, 3, 2),
                ("stem_3", "stem_4", width // 2, 3, 1),
                ("stem_6", "stem_7", width, 3, 1),
            ]
        frozen = self.frozen_norm or self.frozen_stages >= 0
        for conv_name, norm_name, features, size, stride in layers:
            x = Conv(
                features,
                size,
                stride,
                use_bias=False,
                kernel_init=he_normal,
                dtype=self.dtype,
                param_dtype=self.param_dtype,
                name=conv_name,
            )(x)
            norm = BatchNorm(frozen, param_dtype=self.param_dtype, name=norm_name)
            x = nn.relu(norm(x, train=train))
        return x

    def _check_options(self) -> None:
        check_choice("depth", self.depth, _BLOCKS)
        check_choice("stem", self.stem, ("plain", "v1c"))
        check_choice("output_stride", self.output_stride, _DILATIONS)
        check_choice("frozen_stages", self.frozen_stages, range(-1, 5))
        check_choice("num_stages", self.num_stages, range(1, 5))
        for stage in self.grc_stages:
            check_choice("An entry of grc_stages", stage, range(1, self.num_stages + 1))
        if self.depth < 50 and (self.stride_in_1x1 or self.groups > 1):
            raise InputError("stride_in_1x1 and groups need bottlenecks: a depth of 50 or 101.")
        parts.check_four_stages(blocks=self.blocks or ())


def _locate(path: Sequence[str]) -> tuple[int, int]:
    """A parameter's stage, which is 0 for the stem, and the index of its block there."""
    match = re.match(r"layer(\d)_(\d+)", path[0])
    return (int(match[1]), int(match[2])) if match else (0, 0)
