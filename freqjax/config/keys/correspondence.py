"""The config keys of semantic correspondence, which docs/config.md explains."""

from freqjax.config.keys.common import COMMON
from freqjax.config.settings import Schema, Setting, choice, flag, number, pair, several, whole
from freqjax.data.correspondence.pair import MAX_KEYPOINTS
from freqjax.layers.consensus import VARIANTS
from freqjax.losses.correspondence import SMOOTHINGS
from freqjax.ops.transfer import CONVENTIONS

# The volume grows with the fourth power of the side.
_SIDE = Setting(
    256,
    lambda side: type(side) is int and 14 <= side <= 1024,
    "a whole number from 14 to 1024",
)

SCHEMA: Schema = {
    **COMMON,
    "data.max_keypoints": whole(0, 0, MAX_KEYPOINTS),
    "augment.size": pair((256, 256), _SIDE),
    "augment.crop": number(0, 0, 0.4),
    "augment.flip": flag(True),
    "augment.colour_jitter": flag(False),
    "model.adapter_features": whole(0, 0),
    "model.variant": choice(*VARIANTS),
    "model.symmetric": flag(True),
    "model.self_similarity": flag(True),
    "loss.orthogonal": number(0.001, 0, 1),
    "loss.smoothing": several((5, 3, 0), choice(*SMOOTHINGS)),
    "loss.smoothing_milestones": several((0.5, 0.75), number(0, 0, 1)),
    "eval.size": pair((), _SIDE, optional=True),
    "eval.alphas": several((0.05, 0.1, 0.15), number(0.1, 0, 1)),
    "eval.matching": choice("head", "plain"),
    "eval.convention": choice(*CONVENTIONS),
}
