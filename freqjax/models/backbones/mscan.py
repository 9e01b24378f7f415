"""MSCAN, the backbone of SegNeXt (Guo et al., NeurIPS 2022)."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax.errors import check_choice
from freqjax.layers.conv import Conv
from freqjax.layers.norm import BatchNorm
from freqjax.models.backbones import parts
from freqjax.models.backbones.protocol import USUAL_STRIDES

# The width and the number of blocks of each stage.
SIZES = {
    "t": ((32, 64, 160, 256), (3, 3, 5, 2)),
    "s": ((64, 128, 320, 512), (2, 2, 4, 2)),
    "b": ((64, 128, 320, 512), (3, 3, 12, 3)),
}
_EXPANSIONS = (8, 8, 4, 4)
_STRIPS = (7, 11, 21)
_BATCH_NORMS = ("proj_1", "proj_4", "norm", "norm1", "norm2")  # Inside embeddings and blocks.

_gelu = functools.partial(nn.gelu, approximate=False)


class _Part(nn.Module):
    """The convolution and BatchNorm that embeddings and blocks are built from."""

    frozen_norm: bool
    dtype: Dtype | None
    param_dtype: Dtype

    def _conv(
        self, x: jax.Array, name: str, features: int, size: int | tuple[int, int], **options: Any
    ) -> jax.Array:
        init = nn.initializers.variance_scaling(2.0 * options.get("groups", 1), "fan_out", "normal")
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        return Conv(features, size, kernel_init=init, name=name, **types, **options)(x)

    def _norm(self, x: jax.Array, name: str, train: bool) -> jax.Array:
        return BatchNorm(self.frozen_norm, param_dtype=self.param_dtype, name=name)(x, train=train)


class _Embedding(_Part):
    """Strided convolutions that divide the size by 2, or by 4 in the stem."""

    features: int
    is_stem: bool

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        if not self.is_stem:
            return self._norm(self._conv(x, "proj", self.features, 3, stride=2), "norm", train)
        x = self._norm(self._conv(x, "proj_0", self.features // 2, 3, stride=2), "proj_1", train)
        x = self._conv(_gelu(x), "proj_3", self.features, 3, stride=2)
        return self._norm(x, "proj_4", train)


class _Block(_Part):
    """Attention by depthwise strips of three lengths, then an MLP with a depthwise 3x3."""

    expansion: int
    drop_path: float

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        width, dropout = x.shape[-1], nn.Dropout(self.drop_path, (1, 2, 3), not train)
        for number, branch in enumerate((self._attend, self._expand), start=1):
            init = nn.initializers.constant(0.01)
            scale = self.param(f"layer_scale_{number}", init, (width,), self.param_dtype)
            y = branch(self._norm(x, f"norm{number}", train))
            x += dropout(scale.astype(y.dtype)[None, None, None] * y)
        return x

    def _attend(self, x: jax.Array) -> jax.Array:
        width, unit = x.shape[-1], "attn_spatial_gating_unit_conv"
        values = _gelu(self._conv(x, "attn_proj_1", width, 1))
        gate = local = self._conv(values, f"{unit}0", width, 5, groups=width)
        for index, length in enumerate(_STRIPS):
            across = self._conv(local, f"{unit}{index}_1", width, (1, length), groups=width)
            gate += self._conv(across, f"{unit}{index}_2", width, (length, 1), groups=width)
        gated = values * self._conv(gate, f"{unit}3", width, 1)
        return x + self._conv(gated, "attn_proj_2", width, 1)

    def _expand(self, x: jax.Array) -> jax.Array:
        wide = self.expansion * x.shape[-1]
        y = self._conv(self._conv(x, "mlp_fc1", wide, 1), "mlp_dwconv", wide, 3, groups=wide)
        return self._conv(_gelu(y), "mlp_fc2", x.shape[-1], 1)


class MSCAN(nn.Module):
    """Returns the output of each of its stages. Training needs a "dropout" key.

    Attributes:
        size: "t", "s" or "b".
        widths: Channels of each stage, if not those of `size`.
        blocks: Blocks in each stage, if not those of `size`.
        drop_path: The chance that the last block skips a branch. It rises to that from 0.
        remat: Keep only each block's input for the backward pass, and compute the rest again.
        frozen_stages: -1 for none, 0 for the stem, n for the stem and stages 1 to n.
        frozen_norm: Freeze the statistics, scale and bias of every BatchNorm.
        num_stages: Stop after this many.
    """

    size: str = "t"
    widths: Sequence[int] = ()
    blocks: Sequence[int] = ()
    drop_path: float = 0.1
    remat: bool = False
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    frozen_stages: int = -1
    frozen_norm: bool = False
    num_stages: int = 4

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool) -> list[jax.Array]:
        """Normalised images [B, H, W, C] -> a map for each of `strides`."""
        self._check_options()
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        widths = self.widths or SIZES[self.size][0]
        rates = iter(parts.drop_rates(self.drop_path, sum(self._blocks)))
        block = nn.remat(_Block, static_argnums=(2,)) if self.remat else _Block

        def options(stage: int) -> dict[str, Any]:
            return types | {"frozen_norm": self.frozen_norm or stage <= self.frozen_stages}

        x = _Embedding(features=widths[0], is_stem=True, name="patch_embed1", **options(0))(
            images, train
        )
        x, levels = self._stop_if_frozen(0, x), []
        for stage, count in enumerate(self._blocks, start=1):
            shared, learns = options(stage), train and stage > self.frozen_stages
            if stage > 1:
                name = f"patch_embed{stage}"
                x = _Embedding(features=widths[stage - 1], is_stem=False, name=name, **shared)(
                    x, learns
                )
            for index in range(count):
                own: dict[str, Any] = {
                    "expansion": _EXPANSIONS[stage - 1],
                    "drop_path": next(rates),
                }
                x = block(name=f"block{stage}_{index}", **own, **shared)(x, learns)
            x = self._stop_if_frozen(stage, nn.LayerNorm(1e-5, name=f"norm{stage}", **types)(x))
            levels.append(x)
        return levels

    @property
    def strides(self) -> tuple[int, ...]:
        """As in `Backbone`."""
        return USUAL_STRIDES[: self.num_stages]

    @property
    def size_multiple(self) -> int:
        """It takes any size."""
        return 1

    @property
    def unused_in_torch(self) -> tuple[str, ...]:
        """Prefixes of the keys in published files that this module has no use for."""
        absent = range(self.num_stages + 1, 5)
        return (
            "head.",
            *(f"{part}{n}." for n in absent for part in ("patch_embed", "block", "norm")),
        )

    @nn.nowrap
    def is_frozen(self, path: Sequence[str]) -> bool:
        """As in `Backbone`."""
        is_batch_norm = path[-2] in _BATCH_NORMS and len(path) == 3
        return self._locate(path)[0] <= self.frozen_stages or (self.frozen_norm and is_batch_norm)

    @nn.nowrap
    def layers_above(self, path: Sequence[str]) -> int | None:
        """As in `Backbone`."""
        return parts.blocks_above(self._blocks, *self._locate(path))

    @property
    def _blocks(self) -> Sequence[int]:
        return (self.blocks or SIZES[self.size][1])[: self.num_stages]

    @nn.nowrap
    def _locate(self, path: Sequence[str]) -> tuple[int, int]:
        """A parameter's stage, which is 0 for the stem, and the index of its block there.

        A stage's embedding counts as part of its first block, and its LayerNorm of its last.
        """
        if path[0] == "patch_embed1":
            return 0, 0
        stage, *index = map(int, re.findall(r"\d+", path[0]))
        if path[0].startswith("norm"):
            return stage, self._blocks[stage - 1] - 1
        return stage, index[0] if index else 0

    def _stop_if_frozen(self, stage: int, x: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(x) if stage <= self.frozen_stages else x

    def _check_options(self) -> None:
        check_choice("size", self.size, SIZES)
        check_choice("frozen_stages", self.frozen_stages, range(-1, 5))
        check_choice("num_stages", self.num_stages, range(1, 5))
        parts.check_four_stages(widths=self.widths, blocks=self.blocks)
