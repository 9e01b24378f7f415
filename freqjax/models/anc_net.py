"""ANC-Net: one backbone for both images, and the matching head."""

import flax.linen as nn
import jax

from freqjax import ops
from freqjax.layers import ANCHead
from freqjax.models.adapter import Adapter
from freqjax.models.backbones.protocol import stretch_to_fit
from freqjax.ops.maps import unit_length


class ANCNet(nn.Module):
    """Matches two images by the last map of `backbone`, such as `ResNet(num_stages=3)`.

    Without a `head`, the scores are the features' plain cosines. An `adapter`, which the paper
    does not have, first corrects the features.
    """

    backbone: nn.Module
    head: ANCHead | None
    adapter: Adapter | None = None

    def __call__(self, source: jax.Array, target: jax.Array, *, train: bool) -> jax.Array:
        """Normalised images [B, H, W, C], which may differ in size -> [B, Hs, Ws, Ht, Wt, 1].

        Each image is first stretched to the nearest size that the backbone takes.
        Training needs mutable "batch_stats" unless the backbone's are frozen.
        """
        fitted = [stretch_to_fit(images, self.backbone) for images in (source, target)]
        maps = [self.backbone(images, train=train)[-1] for images in fitted]
        if self.adapter:
            maps = [self.adapter(x, train=train) for x in maps]
        return self.head(*maps) if self.head else ops.correlation(*map(unit_length, maps))
