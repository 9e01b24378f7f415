"""DINOv2's vision transformer (Oquab et al., TMLR 2024), alone or with finer maps beside it."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.errors import InputError, check_choice
from freqjax.layers.conv import Conv, he_normal
from freqjax.layers.norm import GroupNorm
from freqjax.models.backbones import parts
from freqjax.ops.maps import widen

SIZES = {"small": (384, 12), "base": (768, 12), "large": (1024, 24)}  # Width and depth.
_PATCH = 14
_HEAD_WIDTH = 64
_TRAINED_CELLS = 37  # Positions are stored for this many patches a side.
_STRIDES = ((_PATCH,), (16,), (4, 8, 16), (4, 8, 16, 32))
_STEM_WIDTHS = (32, 64, 128)


def _rounded_product(x: jax.Array, kernel: jax.Array, axes: Any, **options: Any) -> jax.Array:
    """`lax.dot_general` of operands rounded to bfloat16, summed in the type that they had."""
    operands = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return jax.lax.dot_general(*operands, axes, **options, preferred_element_type=x.dtype)


def _attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """Each [B, N, C]. With heads before tokens, a CPU is twice as fast as in `jax.nn`'s order."""
    query, key, value = (
        x.reshape(*x.shape[:2], -1, _HEAD_WIDTH).swapaxes(1, 2) for x in (query, key, value)
    )
    wide = jnp.promote_types(query.dtype, jnp.float32)
    logits = jnp.matmul(query * _HEAD_WIDTH**-0.5, key.mT, preferred_element_type=wide)
    mixed = jax.nn.softmax(logits).astype(value.dtype) @ value
    return jax.lax.collapse(mixed.swapaxes(1, 2), 2)


class _Layer(nn.Module):
    """Self-attention and an MLP, each added to its input."""

    drop_path: float
    bfloat16_products: bool
    dtype: Dtype | None
    param_dtype: Dtype

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        width = x.shape[-1]
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        product = _rounded_product if self.bfloat16_products else None
        dense: Any = functools.partial(nn.Dense, dot_general=product, **types)

        def scaled(number: int, y: jax.Array) -> jax.Array:
            name = f"layer_scale{number}_lambda1"
            scale = self.param(name, nn.initializers.ones, (width,), self.param_dtype)
            return parts.drop_path(y * scale[None, None], self.drop_path, train)

        y = nn.LayerNorm(name="norm1", **types)(x)
        names = "query", "key", "value"
        inputs = (dense(width, name=f"attention_attention_{name}")(y) for name in names)
        # The attention weights grow with the square of the image's area, so the backward pass
        # computes them again rather than keep them for every layer.
        y = (jax.checkpoint(_attend) if train else _attend)(*inputs)
        # On jax 0.10, the GPU compiler cannot tile this matmul once the heads are fused into it.
        y = jax.lax.optimization_barrier(y.reshape(-1, width)).reshape(x.shape)
        x += scaled(1, dense(width, name="attention_output_dense")(y))
        y = dense(4 * width, name="mlp_fc1")(nn.LayerNorm(name="norm2", **types)(x))
        y *= (0.5 + 0.5 * jax.lax.erf(widen(y) * 0.5**0.5)).astype(y.dtype)  # GELU, without erfc.
        return x + scaled(2, dense(width, name="mlp_fc2")(y))


class _Stem(nn.Module):
    """Three strided 3x3 convolutions, which give the detail that the patches lack."""

    dtype: Dtype | None
    param_dtype: Dtype

    @nn.compact
    def __call__(self, x: jax.Array) -> list[jax.Array]:
        """Images [B, H, W, C] -> maps at strides 4 and 8."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        levels = []
        for n, width in enumerate(_STEM_WIDTHS, start=1):
            x = Conv(width, 3, 2, use_bias=False, kernel_init=he_normal, name=f"conv{n}", **types)(
                x
            )
            x = nn.relu(GroupNorm(8, self.param_dtype, name=f"norm{n}")(x))
            levels.append(x)
        return levels[1:]


class DINOv2(nn.Module):
    """By default it is frozen, and returns one map: the patches' final features.

    Training needs a "dropout" key unless the whole transformer is frozen.

    Attributes:
        width: 384 for the small model, 768 for the base one and 1024 for the large one.
        depth: Its layers: 12, or 24 for the large model.
        strides: (14,) gives the transformer the image as it is. With (16,), (4, 8, 16) or
            (4, 8, 16, 32), it sees the image scaled by 14/16, and so gives the map at stride 16.
            The finer maps come from a light convolutional stem, which has no pretrained weights
            and is never frozen. The map at stride 32 is the transformer's, averaged over 2x2 cells.
        num_stages: The layers are divided evenly into this many stages, for `frozen_stages`.
        frozen_stages: -1 for none, 0 for the embeddings, n for those and stages 1 to n.
        drop_path: The chance that training skips a branch of the last layer. It rises to that
            from 0.
        remat: Keep only each layer's input for the backward pass, and compute the rest again.
        last_layers: The transformer's map has the channels of this many final layers, in order.
        bfloat16_products: In float32, the dense layers multiply in bfloat16, as a TPU does by
            default. It nearly doubles their speed on a CPU with AVX512-BF16, and slows others.
    """

    unused_in_torch: ClassVar[tuple[str, ...]] = ("embeddings.mask_token",)

    width: int = 384
    depth: int = 12
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32
    strides: tuple[int, ...] = (_PATCH,)
    num_stages: int = 4
    frozen_stages: int = 4
    drop_path: float = 0.1
    remat: bool = False
    last_layers: int = 1
    bfloat16_products: bool = False

    @nn.compact
    def __call__(self, images: jax.Array, *, train: bool) -> list[jax.Array]:
        """Normalised images [B, H, W, C] -> a map for each of `strides`."""
        self._check_options()
        parts.check_size(images, self.size_multiple, "DINOv2")
        if self.size_multiple == _PATCH:
            return [self._transform(images, train)]
        size = tuple(side // 16 * _PATCH for side in images.shape[1:3])
        levels = [top := self._transform(ops.resize(images, size), train)]
        if 4 in self.strides:
            levels = _Stem(self.dtype, self.param_dtype, name="stem")(images) + levels
        if 32 in self.strides:
            batch, height, width, _ = top.shape
            levels.append(top.reshape(batch, height // 2, 2, width // 2, 2, -1).mean(axis=(2, 4)))
        return levels

    @property
    def size_multiple(self) -> int:
        """As in `Backbone`."""
        return self.strides[-1]

    @nn.nowrap
    def is_frozen(self, path: Sequence[str]) -> bool:
        """As in `Backbone`."""
        above = self.layers_above(path)
        return above is not None and self._is_frozen(self.depth - above)

    @nn.nowrap
    def layers_above(self, path: Sequence[str]) -> int | None:
        """As in `Backbone`. The final LayerNorm counts as part of the last layer."""
        if path[0].startswith("encoder_layer_"):
            return self.depth - 1 - int(path[0].removeprefix("encoder_layer_"))
        return {"stem": None, "layernorm": 0}.get(path[0], self.depth)

    @nn.nowrap
    def _is_frozen(self, layer: int) -> bool:
        """Layers count from 1; 0 is the embeddings."""
        return layer * self.num_stages <= self.frozen_stages * self.depth

    def _stop_if_frozen(self, layer: int, x: jax.Array) -> jax.Array:
        return jax.lax.stop_gradient(x) if self._is_frozen(layer) else x

    def _transform(self, images: jax.Array, train: bool) -> jax.Array:
        """[B, H, W, C] -> [B, H / 14, W / 14, last_layers * width]."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        name, init = "embeddings_patch_embeddings_projection", nn.initializers.normal(0.02)
        x = parts.embed_patches(images, self.width, _PATCH, name=name, **types)
        shape = x.shape
        token, positions = (
            self.param(f"embeddings_{name}", init, (1, count, self.width), self.param_dtype)
            for name, count in (("cls_token", 1), ("position_embeddings", 1 + _TRAINED_CELLS**2))
        )
        square = positions[:, 1:].reshape(1, _TRAINED_CELLS, _TRAINED_CELLS, self.width)
        x = jax.lax.collapse(x + ops.resize(square, shape[1:3], method="bicubic"), 1, 3)
        x = jnp.concatenate([jnp.broadcast_to(token + positions[:, :1], x[:, :1].shape), x], 1)
        layer = nn.remat(_Layer, static_argnums=(2,)) if self.remat else _Layer
        outputs = []
        for index, rate in enumerate(parts.drop_rates(self.drop_path, self.depth)):
            x, learns = self._stop_if_frozen(index, x), train and not self._is_frozen(index + 1)
            name = f"encoder_layer_{index}"
            x = layer(rate, self.bfloat16_products, name=name, **types)(x, learns)
            outputs.append(self._stop_if_frozen(index + 1, x))
        norm = nn.LayerNorm(name="layernorm", **types)
        x = jnp.concatenate([norm(x) for x in outputs[-self.last_layers :]], axis=-1)
        return self._stop_if_frozen(self.depth, x[:, 1:].reshape(*shape[:-1], -1))

    def _check_options(self) -> None:
        check_choice("strides", tuple(self.strides), _STRIDES)
        check_choice("frozen_stages", self.frozen_stages, range(-1, 5))
        check_choice("num_stages", self.num_stages, range(1, 5))
        check_choice("last_layers", self.last_layers, range(1, self.depth + 1))
        if self.width % _HEAD_WIDTH:
            raise InputError(f"width must be a multiple of {_HEAD_WIDTH}, got {self.width}.")
