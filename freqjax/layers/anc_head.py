"""The head of ANC-Net (Li et al., CVPR 2020): from two feature maps to a volume of match scores."""

from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.typing import Dtype

from freqjax import ops
from freqjax.layers.consensus import NeighbourhoodConsensus
from freqjax.layers.conv import Conv
from freqjax.ops.maps import as_batch, unit_length

_fan_in_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class SelfSimilarity(nn.Module):
    """Each cell's cosines with its neighbours, beside two 3x3 convolutions of them in a row.

    Attributes:
        window: Side of the neighbourhood.
        features: Widths of the two convolutions.
    """

    unused_in_torch: ClassVar[tuple[str, ...]] = ("conv2.",)

    window: int = 5
    features: Sequence[int] = (64, 32)
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """[..., H, W, C] -> [..., H, W, window**2 + sum(features)]. The window goes by columns."""
        cosines = ops.local_similarity(as_batch(x, "x"), window=self.window)
        square = cosines.reshape(*cosines.shape[:-1], self.window, self.window)
        scales = [square.mT.reshape(cosines.shape)]
        for name, features in zip(("conv", "conv1"), self.features, strict=True):
            conv = Conv(
                features,
                3,
                kernel_init=_fan_in_uniform,
                dtype=self.dtype,
                param_dtype=self.param_dtype,
                name=name,
            )
            scales.append(nn.relu(conv(scales[-1])))
        joined = jnp.concatenate(scales, axis=-1)
        return joined.reshape(*x.shape[:-1], joined.shape[-1])


class ANCHead(nn.Module):
    """Correlates the features and their self-similarities, filters both volumes, and averages.

    Attributes:
        variant: That of `NeighbourhoodConsensus`.
        symmetric: Likewise.
        self_similarity: If off, only the features are correlated.
    """

    unused_in_torch: ClassVar[tuple[str, ...]] = ("SS.conv2.",)

    variant: str = "d"
    symmetric: bool = True
    self_similarity: bool = True
    dtype: Dtype | None = None
    param_dtype: Dtype = jnp.float32

    @nn.compact
    def __call__(self, source_features: jax.Array, target_features: jax.Array) -> jax.Array:
        """Raw maps [..., Hs, Ws, C] and [..., Ht, Wt, C] -> float32 [..., Hs, Ws, Ht, Wt, 1]."""
        types: dict[str, Any] = {"dtype": self.dtype, "param_dtype": self.param_dtype}
        maps = unit_length(source_features), unit_length(target_features)
        volumes = [ops.correlation(*maps)]
        if self.self_similarity:
            volumes.append(ops.correlation(*map(SelfSimilarity(name="SS", **types), maps)))
        consensus = NeighbourhoodConsensus(
            self.variant, self.symmetric, name="NeighConsensus", **types
        )
        filtered = consensus(ops.mutual_filter(jnp.stack(volumes, axis=-6)))
        scores = jnp.unstack(ops.mutual_filter(filtered), axis=-6)
        return sum(scores[1:], scores[0]) / len(scores)
