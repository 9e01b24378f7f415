"""ConvNeXt (Liu et al., CVPR 2022), with timm's sizes and parameter names."""

import re
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax.errors import check_choice
from freqjax.layers.conv import Conv
from freqjax.models.backbones import parts
from freqjax.models.backbones.protocol import USUAL_STRIDES

# The width of stage 1, which each later stage doubles, and the number of blocks in each stage.
SIZES = {
    "atto": (40, (2, 2, 6, 2)),
    "femto": (48, (2, 2, 6, 2)),
    "pico": (64, (2, 2, 6, 2)),
    "nano": (80, (2, 2, 8, 2)),
    "tiny": (96, (3, 3, 9, 3)),
    "small": (96, (3, 3, 27, 3)),
    "base": (128, (3, 3, 27, 3)),
    "large": (192, (3, 3, 27, 3)),
    "xlarge": (256, (3, 3, 27, 3)),
    "xxlarge": (384, (3, 4, 30, 3)),
}


class _Block(nn.Module):
    """A depthwise 7x7 convolution, LayerNorm and an MLP, added to the input."""

    drop_path: float
    epsilon: float
    dtype: Dtype | None
    param_dtype: Dtype

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        width = x.shape[-1]
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        options: dict[str, Any] = types | {"kernel_init": nn.initializers.truncated_normal(0.02)}
        y = Conv(width, 7, groups=width, name="conv_dw", **options)(x)
        y = nn.LayerNorm(self.epsilon, name="norm", **types)(y)
        # timm stores these as convolutions up to "nano" and as matrices beyond. Both forms load.
        y = nn.gelu(Conv(4 * width, 1, name="mlp_fc1", **options)(y), approximate=False)
        y = Conv(width, 1, name="mlp_fc2", **options)(y)
        scale = self.param("gamma", nn.initializers.constant(1e-6), (width,), self.param_dtype)
        return x + parts.drop_path(
            y * scale.astype(y.dtype)[None, None, None], self.drop_path, train
        )


class ConvNeXt(nn.Module):
    """Returns the output of each of its stages. Training needs a "dropout" key.

    Attributes:
        size: A key of `SIZES`, from "atto" to "xxlarge".
        widths: Channels of each stage, if not those of `size`.
        blocks: Blocks in each stage, if not those of `size`.
        drop_path: The chance that training skips the last block. It rises to that from 0.
        frozen_stages: -1 for none, 0 for the stem, n for the stem and stages 1 to n.
        num_stages: Stop after this many.
        remat: Keep only each block's input for the backward pass, and compute the rest again.
        normalise: Pass each output through a LayerNorm without parameters, because the pretrained
            stages differ widely in scale. Without it, the maps are those of timm's `features_only`.
    """

    size: str = "tiny"
    widths: Sequence[int] = ()
    blocks: Sequence[int] = ()
    drop_path: float = 0.1
    frozen_stages: int = -1
    num_stages: int = 4
    remat: bool = False
    normalise: bool = True
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool) -> list[jax.Array]:
        """Normalised images [B, H, W, C] -> a map for each of `strides`."""
        self._check_options()
        parts.check_size(images, self.size_multiple, "ConvNeXt")
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        epsilon = 1e-5 if self.size == "xxlarge" else 1e-6
        widths = self.widths or [SIZES[self.size][0] * 2**n for n in range(4)]
        rates = iter(parts.drop_rates(self.drop_path, sum(self._blocks)))
        block = nn.remat(_Block, static_argnums=(2,)) if self.remat else _Block

        x = parts.embed_patches(images, widths[0], 4, name="stem_0", **types)
        x = nn.LayerNorm(epsilon, name="stem_1", **types)(x)
        x, levels = self._stop_if_frozen(0, x), []
        for stage, count in enumerate(self._blocks, start=1):
            prefix, learns = f"stages_{stage - 1}", train and stage > self.frozen_stages
            if stage > 1:
                x = nn.LayerNorm(epsilon, name=f"{prefix}_downsample_0", **types)(x)
                name = f"{prefix}_downsample_1"
                x = parts.embed_patches(x, widths[stage - 1], 2, name=name, **types)
            for index in range(count):
                x = block(next(rates), epsilon, name=f"{prefix}_blocks_{index}", **types)(x, learns)
            x = self._stop_if_frozen(stage, x)
            levels.append(x)
        if not self.normalise:
            return levels
        norm = nn.LayerNorm(epsilon, use_bias=False, use_scale=False, **types)
        return [norm(level) for level in levels]

    @property
    def strides(self) -> tuple[int, ...]:
        """As in `Backbone`."""
        return USUAL_STRIDES[: self.num_stages]

    @property
    def size_multiple(self) -> int:
        """The strided convolutions have no padding, so they would drop any remainder."""
        return self.strides[-1]

    @property
    def unused_in_torch(self) -> tuple[str, ...]:
        """Prefixes of the keys in timm's files that this module has no use for."""
        return ("head.", *(f"stages.{n}." for n in range(self.num_stages, 4)))

    @nn.nowrap
    def is_frozen(self, path: Sequence[str]) -> bool:
        """As in `Backbone`."""
        return _locate(path)[0] <= self.frozen_stages

    @nn.nowrap
    def layers_above(self, path: Sequence[str]) -> int | None:
        """As in `Backbone`. A stage's downsampling counts as part of its first block."""
        return parts.blocks_above(self._blocks, *_locate(path))

    @property
    def _blocks(self) -> Sequence[int]:
        return (self.blocks or SIZES[self.size][1])[: self.num_stages]

    def _stop_if_frozen(self, stage: int, x: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(x) if stage <= self.frozen_stages else x

    def _check_options(self) -> None:
        check_choice("size", self.size, SIZES)
        check_choice("frozen_stages", self.frozen_stages, range(-1, 5))
        check_choice("num_stages", self.num_stages, range(1, 5))
        parts.check_four_stages(widths=self.widths, blocks=self.blocks)


def _locate(path: Sequence[str]) -> tuple[int, int]:
    """A parameter's stage, which is 0 for the stem, and the index of its block there."""
    match = re.match(r"stages_(\d)(?:_blocks_(\d+))?", path[0])
    return (int(match[1]) + 1, int(match[2] or 0)) if match else (0, 0)
