"""SGD and AdamW with the papers' schedules, matching PyTorch's updates; or a user's optimiser."""

import dataclasses
import fnmatch
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import optax

from freqjax.engine.parameters import Path, map_with_path
from freqjax.engine.plan import Plan
from freqjax.engine.task import Objective, Tree
from freqjax.errors import InputError, check_choice


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerOptions:
    """The built-in optimiser and its schedule.

    Attributes:
        name: "sgd" or "adamw".
        learning_rate: The rate before warm-up and decay are applied.
        rate_factor: Multiplies the whole schedule, to suit a larger or smaller batch.
        backbone_multiplier: Multiplies the rate of the backbone's parameters.
        layer_decay: Multiplies a backbone parameter's rate once for each layer above it.
        momentum: SGD's momentum, or AdamW's first beta.
        weight_decay: Added to the gradient for SGD; decoupled for AdamW.
        decay_kernels_only: No weight decay for parameters with fewer than two axes.
        no_decay: No weight decay for paths that match these patterns, such as "backbone/*norm*".
        clip_norm: The limit on the global gradient norm, or 0 for none.
        schedule: "poly", "cosine", "steps" or "constant".
        power: The exponent of "poly".
        end_rate: The rate that the schedule decays towards.
        milestones: The fractions of the run at which "steps" divides the rate by 10.
        warmup_steps: Updates during which the rate climbs linearly.
        warmup_factor: The fraction of the rate at which that climb starts.
    """

    name: str = "sgd"
    learning_rate: float = 0.01
    rate_factor: float = 1.0
    backbone_multiplier: float = 1.0
    layer_decay: float = 1.0
    momentum: float = 0.9
    weight_decay: float = 5e-4
    decay_kernels_only: bool = False
    no_decay: tuple[str, ...] = ()
    clip_norm: float = 0.0
    schedule: str = "poly"
    power: float = 0.9
    end_rate: float = 0.0
    milestones: tuple[float, ...] = (8 / 12, 11 / 12)
    warmup_steps: int = 0
    warmup_factor: float = 1e-3

    def __post_init__(self) -> None:
        """Refuses names that it does not know."""
        check_choice("The optimiser's name", self.name, ("sgd", "adamw"))
        check_choice("The schedule", self.schedule, ("poly", "cosine", "steps", "constant"))


Optimizer: TypeAlias = OptimizerOptions | optax.GradientTransformation


def make_schedule(options: OptimizerOptions, steps: int) -> optax.Schedule:
    """The rate for each update, counted from 0. Warm-up scales the decaying rate, as in mmcv."""

    def rate(step: Any) -> jax.Array:
        progress = jnp.minimum(step / steps, 1.0)
        drops = sum(step >= round(share * steps) for share in options.milestones)
        remaining = {
            "poly": (1 - progress) ** options.power,
            "cosine": (1 + jnp.cos(jnp.pi * progress)) / 2,
            "steps": 0.1**drops,
            "constant": 1.0,
        }[options.schedule]
        decayed = options.end_rate + (options.learning_rate - options.end_rate) * remaining
        warm = jnp.minimum(step / options.warmup_steps, 1.0) if options.warmup_steps else 1.0
        warmup = options.warmup_factor + (1 - options.warmup_factor) * warm
        return jnp.asarray(options.rate_factor * decayed * warmup)

    return rate


def make_optimizer(
    optimizer: Optimizer, plan: Plan, task: Objective
) -> optax.GradientTransformationExtraArgs:
    """A transformation that updates once in `plan.accumulate` calls, by their mean gradient."""
    if isinstance(optimizer, OptimizerOptions):
        optimizer = _built_in(optimizer, plan.steps, task)
    elif hasattr(optimizer, "init") and hasattr(optimizer, "update"):
        optimizer = optax.chain(optimizer)  # Orbax cannot save a bare array or an empty state.
    else:
        raise InputError(
            f"The optimiser must be an optax transformation, such as optax.adam(1e-3), "
            f"got {optimizer!r}."
        )
    if plan.accumulate == 1:
        return optax.with_extra_args_support(optimizer)
    accumulating = optax.MultiSteps(optimizer, plan.accumulate)
    return optax.GradientTransformationExtraArgs(accumulating.init, accumulating.update)


def _built_in(
    options: OptimizerOptions, steps: int, task: Objective
) -> optax.GradientTransformation:
    """Clips, then updates each parameter by its role. Checkpoints depend on this state's tree."""
    schedule = make_schedule(options, steps)

    def has_weight_decay(path: Path, array: jax.Array) -> bool:
        name = "/".join(path)
        is_spared = any(fnmatch.fnmatchcase(name, pattern) for pattern in options.no_decay)
        return not is_spared and (array.ndim > 1 or not options.decay_kernels_only)

    def descent(multiplier: float) -> optax.GradientTransformation:
        decay = optax.add_decayed_weights(
            options.weight_decay, lambda params: map_with_path(has_weight_decay, params)
        )
        step = optax.scale_by_learning_rate(lambda count: multiplier * schedule(count))
        if options.name == "sgd":
            return optax.chain(decay, optax.trace(options.momentum), step)
        return optax.chain(optax.scale_by_adam(b1=options.momentum), decay, step)

    backbone = descent(options.backbone_multiplier)
    if options.layer_decay != 1:
        backbone = _scaled(backbone, lambda path: options.layer_decay ** task.layers_above(path))
    by_role = optax.partition(
        {"head": descent(1.0), "backbone": backbone, "frozen": optax.set_to_zero()},
        lambda params: map_with_path(lambda path, _: task.role(path), params),
    )
    clip = optax.clip_by_global_norm(options.clip_norm) if options.clip_norm else optax.identity()
    return optax.chain(clip, by_role)


def _scaled(
    inner: optax.GradientTransformation, factor: Callable[[Path], float]
) -> optax.GradientTransformation:
    """Multiplies each update by `factor(path)`. Unlike `optax.chain`, it keeps `inner`'s state."""

    def update(updates: Tree, state: Any, params: Tree = None) -> tuple[Tree, Any]:
        updates, state = inner.update(updates, state, params)
        return map_with_path(lambda path, x: factor(path) * x, updates), state

    return optax.GradientTransformation(inner.init, update)
