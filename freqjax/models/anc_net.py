"""ANC-Net: one backbone for both images, and the matching head."""

import flax.linen as nn
import jax

from freqjax.layers import ANCHead


class ANCNet(nn.Module):
    """Matches two images by the last map of `backbone`, usually `ResNet(num_stages=3)`."""

    backbone: nn.Module
    head: ANCHead

    def __call__(self, source: jax.Array, target: jax.Array, *, train: bool) -> jax.Array:
        """Normalised images [B, H, W, 3], which may differ in size -> [B, Hs, Ws, Ht, Wt, 1].

        Training needs mutable "batch_stats" unless the backbone's are frozen.
        """
        return self.head(*(self.backbone(images, train=train)[-1] for images in (source, target)))
