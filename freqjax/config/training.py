"""The keys `seed`, `train.*` and `optimizer.*`, and the engine's objects that they describe."""

import dataclasses
import math

from jax.sharding import AbstractMesh, Mesh
from ml_collections import ConfigDict

from freqjax.config.settings import Schema, choice, flag, number, pair, several, text, whole
from freqjax.engine import OptimizerOptions, Plan
from freqjax.errors import InputError

SCHEMA: Schema = {
    "seed": whole(Plan.seed, 0, 2**31 - 1),
    "train.steps": whole(Plan.steps),
    "train.epochs": number(0.0),
    "train.batch_size": whole(Plan.batch_size),
    "train.accumulate": whole(Plan.accumulate),
    "train.scale": number(1.0, 1e-3),
    "train.fsdp": whole(1),
    "train.log_every": whole(Plan.log_every),
    "train.checkpoint_every": whole(Plan.checkpoint_every),
    "train.eval_every": whole(Plan.eval_every, 0),
    "train.patience": whole(Plan.patience, 0),
    "train.ema_decay": dataclasses.replace(
        number(Plan.ema_decay),
        accepts=lambda value: number(0).accepts(value) and value < 1,
        expected="a number of at least 0 and below 1",
    ),
    "train.init_from": text(),
    "train.profile_steps": pair(Plan.profile_steps, whole(1), optional=True),
    "optimizer.name": choice("sgd", "adamw"),
    "optimizer.learning_rate": number(OptimizerOptions.learning_rate),
    "optimizer.backbone_multiplier": number(OptimizerOptions.backbone_multiplier),
    "optimizer.layer_decay": number(OptimizerOptions.layer_decay, 0, 1),
    "optimizer.momentum": number(OptimizerOptions.momentum, 0, 1),
    "optimizer.weight_decay": number(OptimizerOptions.weight_decay),
    "optimizer.decay_kernels_only": flag(OptimizerOptions.decay_kernels_only),
    "optimizer.no_decay": several(OptimizerOptions.no_decay, text()),
    "optimizer.clip_norm": number(OptimizerOptions.clip_norm),
    "optimizer.schedule": choice("poly", "cosine", "steps", "constant"),
    "optimizer.power": number(OptimizerOptions.power),
    "optimizer.end_rate": number(OptimizerOptions.end_rate),
    "optimizer.milestones": several(OptimizerOptions.milestones, number(0, 0, 1)),
    "optimizer.warmup_steps": whole(OptimizerOptions.warmup_steps, 0),
    "optimizer.warmup_factor": number(OptimizerOptions.warmup_factor, 0, 1),
}


def make_plan(
    config: ConfigDict, mesh: Mesh | AbstractMesh, num_examples: int | None = None
) -> Plan:
    """The plan with `train.scale` applied.

    Args:
        config: Has the keys of `SCHEMA`.
        mesh: The batch must divide among its devices.
        num_examples: The size of the training data, which turns `train.epochs` into steps. Leave
            it out to check or trace a config without data; the steps then follow `train.steps`.
    """
    options, batch_size = config.train, _batch_size(config, mesh.size)
    steps = math.ceil(options.steps / options.scale)
    if options.epochs and num_examples is not None:
        # Rounded first, or 1.1 epochs of 100 examples would be a little over 110 examples.
        steps = max(math.ceil(round(options.epochs * num_examples / batch_size, 6)), 1)
    return Plan(
        steps=steps,
        batch_size=batch_size,
        accumulate=options.accumulate,
        seed=config.seed,
        log_every=options.log_every,
        checkpoint_every=options.checkpoint_every,
        eval_every=options.eval_every,
        profile_steps=options.profile_steps,
        ema_decay=options.ema_decay**options.scale,  # The average spans as many examples.
        patience=options.patience,
    )


def optimizer_options(config: ConfigDict) -> OptimizerOptions:
    """The `optimizer` section with `train.scale` applied to the rate and the warm-up."""
    scale = config.train.scale
    return dataclasses.replace(
        OptimizerOptions(**config.optimizer.to_dict()),
        warmup_steps=math.ceil(config.optimizer.warmup_steps / scale),
        rate_factor=scale if config.optimizer.name == "sgd" else math.sqrt(scale),
    )


def _batch_size(config: ConfigDict, devices: int) -> int:
    accumulate, batch_size = config.train.accumulate, config.train.batch_size * config.train.scale
    unit = devices * accumulate
    if not math.isclose(batch_size / unit, round(batch_size / unit)):
        fitting = math.ceil(batch_size / unit) * unit
        raise InputError(
            f"The batch (train.batch_size x train.scale = {batch_size:g}) must be a multiple "
            f"of {unit} ({devices} devices x train.accumulate={accumulate}). "
            f"Try a batch of {fitting}: "
            f"--config.train.scale={fitting / config.train.batch_size:.12g}"
        )
    return round(batch_size)
