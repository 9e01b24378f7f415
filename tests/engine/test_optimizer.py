import types

import jax
import numpy as np
import optax
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from freqjax import engine
from freqjax.config import make_config
from freqjax.config.training import make_plan, optimizer_options
from freqjax.engine.optimizer import make_optimizer, make_schedule
from tests.checks import assert_close, normal

TASK = types.SimpleNamespace(role=lambda path: path[0], layers_above=lambda path: int(path[1]))


def setting(train=None, **optimizer):
    config = make_config(
        {"task": "semantic", "optimizer": optimizer, "train": train or {"steps": 100}}
    )
    return optimizer_options(config), make_plan(config, engine.make_mesh())


@pytest.mark.parametrize(
    ("options", "step", "rate"),
    [
        ({"end_rate": 1e-4}, 0, 0.01),
        ({"end_rate": 1e-4}, 40, (0.01 - 1e-4) * 0.6**0.9 + 1e-4),
        ({"power": 1, "warmup_steps": 10, "warmup_factor": 0.1}, 5, 0.01 * 0.95 * 0.55),
        ({"schedule": "cosine"}, 50, 0.005),
        ({"schedule": "steps", "milestones": (0.5, 0.8)}, 49, 0.01),
        ({"schedule": "steps", "milestones": (0.5, 0.8)}, 50, 0.001),
        ({"schedule": "steps", "milestones": (0.5, 0.8)}, 99, 0.0001),
    ],
)
def test_schedules(options, step, rate):
    assert make_schedule(setting(**options)[0], 100)(step) == pytest.approx(rate, rel=1e-5)


@pytest.mark.parametrize(("name", "factor"), [("sgd", 4), ("adamw", 2)])
def test_scale_adjusts_batch_rate_and_schedule(name, factor):
    options, plan = setting({"steps": 100, "scale": 4}, name=name, warmup_steps=20)
    assert (plan.steps, plan.batch_size, options.warmup_steps) == (25, 64, 5)
    unscaled = make_schedule(setting(name=name, warmup_steps=20)[0], 100)
    assert make_schedule(options, plan.steps)(3) == pytest.approx(factor * unscaled(12))


def test_a_batch_that_the_devices_do_not_divide_is_refused():
    with pytest.raises(ValueError, match=r"multiple of 8.*Try a batch of 16"):
        setting({"batch_size": 12, "accumulate": 2})


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_updates_follow_pytorch_with_clipping_roles_and_decay(name):
    options, plan = setting(
        name=name,
        weight_decay=0.1,
        clip_norm=1.0,
        backbone_multiplier=0.25,
        decay_kernels_only=True,
    )
    optimizer = make_optimizer(options, plan, TASK)
    params = {"head": normal(0, 3), "backbone": normal(1, 2, 3), "frozen": normal(2, 2, 2)}
    expected, state = dict(params), optimizer.init(params)
    first, second = dict.fromkeys(params, 0), dict.fromkeys(params, 0)
    update = jax.jit(optimizer.update)
    for t in (1, 2, 3):
        gradients = {key: normal(10 + t, *value.shape) for key, value in params.items()}
        updates, state = update(gradients, state, params)
        params = optax.apply_updates(params, updates)
        norm = np.sqrt(sum((g**2).sum() for g in gradients.values()))
        for key, multiplier, decay in (("head", 1, 0), ("backbone", 0.25, 0.1)):
            g, p = gradients[key] / max(norm, 1), expected[key]
            if name == "sgd":
                direction = first[key] = 0.9 * first[key] + g + decay * p
            else:
                first[key], second[key] = (
                    0.9 * first[key] + 0.1 * g,
                    0.999 * second[key] + 0.001 * g**2,
                )
                scale = np.sqrt(second[key] / (1 - 0.999**t)) + 1e-8
                direction = first[key] / (1 - 0.9**t) / scale + decay * p
            expected[key] = p - multiplier * 0.01 * (1 - (t - 1) / 100) ** 0.9 * direction
    assert_close(params, expected, 1e-6)


def test_no_decay_spares_the_paths_that_it_matches():
    options, plan = setting(weight_decay=1.0, no_decay=("backbone/*norm*",))
    params = {part: {"norm1": {"scale": np.ones(2)}} for part in ("backbone", "head")}
    optimizer = make_optimizer(options, plan, TASK)
    updates, _ = optimizer.update(optax.tree.zeros_like(params), optimizer.init(params), params)
    assert [bool(updates[part]["norm1"]["scale"].any()) for part in params] == [False, True]


def test_layer_decay_scales_the_backbones_rates_and_keeps_the_state():
    params = {part: {str(n): np.ones(2, "f") for n in (0, 2)} for part in ("backbone", "head")}
    plain, decayed = (
        make_optimizer(*setting(weight_decay=0.5, layer_decay=decay), TASK) for decay in (1, 0.5)
    )
    updates, _ = jax.jit(decayed.update)(params, plain.init(params), params)
    whole = np.full(2, -0.01 * (1 + 0.5))
    expected = {"backbone": {"0": whole, "2": whole / 4}, "head": {"0": whole, "2": whole}}
    assert_close(updates, expected, 1e-6)


@given(st.integers(1, 500), st.integers(1, 10**6), st.sampled_from([0.25, 1, 4]))
@example(11, 1600, 1)
def test_epochs_become_the_fewest_steps_that_cover_them(tenths, examples, scale):
    config = make_config({"task": "semantic", "train": {"epochs": tenths / 10, "scale": scale}})
    plan = make_plan(config, engine.make_mesh(), examples)
    assert plan.steps == -(-tenths * examples // (10 * plan.batch_size))
