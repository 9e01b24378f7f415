"""A network for semantic segmentation, from any backbone, neck and heads."""

import flax.linen as nn
import jax

from freqjax.models.backbones.protocol import stretch_to_fit


class Segmenter(nn.Module):
    """Backbone, optional neck and head; in training, also an auxiliary head on the backbone."""

    backbone: nn.Module
    decode_head: nn.Module
    neck: nn.Module | None = None
    auxiliary_head: nn.Module | None = None

    def __call__(self, images: jax.Array, *, train: bool) -> dict[str, jax.Array]:
        """Normalised images [B, H, W, C] -> "logits" and "aux_logits" at each head's stride.

        Images may have any size. Stretched bilinearly to that size, the logits line up with them.
        Training needs a "dropout" key and mutable "batch_stats". The map that the head decodes is
        sown into "intermediates" as `fused`.
        """
        levels = self.backbone(stretch_to_fit(images, self.backbone), train=train)
        fused = levels if self.neck is None else self.neck(levels)
        outputs = {"logits": self.decode_head(fused, train=train)}
        if self.auxiliary_head is not None and (train or self.is_initializing()):
            outputs["aux_logits"] = self.auxiliary_head(levels, train=train)
        return outputs
