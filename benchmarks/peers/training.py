"""A plain PyTorch training loop that stops by the clock, and is scored along the way."""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What is tuned for a peer. The optimiser is AdamW, with a warm-up and a cosine schedule.

    Attributes:
        encoder: A model's name in timm.
        decoder: The name of a class of segmentation_models.pytorch. The detector has none.
        features: The width of the decoder, or of the detector's pyramid and mask head.
        size: The side of the segmenter's crops, or the usual short side of the detector's images.
        encoder_multiplier: Of the encoder's learning rate. 0 freezes the encoder.
        dice: The segmenter adds Dice's loss to the cross-entropy.
        bfloat16: Train under PyTorch's autocast.
        steps: If not 0, the schedule has this many steps, whatever they take. That is for tuning
            on a faster machine.
    """

    encoder: str
    decoder: str = ""
    features: int = 64
    size: int = 256
    batch_size: int = 8
    learning_rate: float = 1e-3
    encoder_multiplier: float = 0.1
    dice: bool = False
    bfloat16: bool = False
    steps: int = 0


@dataclasses.dataclass(frozen=True)
class Peer:
    """A model with its training data, its `loss` of a list of examples, and its `score`."""

    model: Any
    encoder: Any
    data: Any
    loss: Callable[[list[Any]], Any]
    score: Callable[[], float]


def train(
    peer: Peer, recipe: Recipe, seconds: float, points: int, started: float
) -> Iterator[tuple[float, int, float]]:
    """The (seconds since `started`, step, score) at evenly spaced `points`. Scoring is free."""
    if not recipe.encoder_multiplier:
        peer.encoder.requires_grad_(False)
    inside = set(peer.encoder.parameters())
    groups = [[x for x in peer.model.parameters() if (x in inside) == own] for own in (False, True)]
    optimizer = torch.optim.AdamW([{"params": x} for x in groups], weight_decay=0.05, fused=True)
    loader = torch.utils.data.DataLoader(
        peer.data, recipe.batch_size, shuffle=True, drop_last=True, collate_fn=list
    )
    scored = 0
    for step, batch in enumerate(itertools.chain.from_iterable(itertools.repeat(loader))):
        elapsed = time.monotonic() - started
        progress = step / recipe.steps if recipe.steps else elapsed / seconds
        if progress >= (scored + 1) / points:
            peer.model.eval()
            with torch.inference_mode():
                yield elapsed, step, peer.score()
            scored, started = scored + 1, time.monotonic() - elapsed
            if scored == points:
                return
        rate = min((step + 1) / 30, 1) * (1 + math.cos(math.pi * progress)) / 2
        for group, factor in zip(
            optimizer.param_groups, (1, recipe.encoder_multiplier), strict=True
        ):
            group["lr"] = recipe.learning_rate * rate * factor
        peer.model.train()
        peer.encoder.train(recipe.encoder_multiplier > 0)
        optimizer.zero_grad()
        with torch.autocast(next(iter(inside)).device.type, torch.bfloat16, recipe.bfloat16):
            loss = peer.loss(batch)
        loss.backward()
        optimizer.step()
