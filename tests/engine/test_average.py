"""The moving average of the variables."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freqjax import engine
from freqjax.engine.average import check_precision, update_average
from tests.checks import normal
from tests.engine.test_loop import Regression, logged, train


class Climbing(Regression):
    """With plain SGD, each update adds 1 to the weight. Each pass adds 1 to the statistic."""

    def init(self, key):
        return {"params": {"w": jnp.zeros(())}, "batch_stats": {"mean": jnp.zeros(())}}

    def loss(self, variables, batch, key):
        statistics = {"mean": variables["batch_stats"]["mean"] + 1}
        return {"fall": -variables["params"]["w"]}, {"batch_stats": statistics}

    def validate(self, variables, mesh):
        return {"score": float(variables["params"]["w"])}


def test_the_average_moves_once_for_each_update_and_is_what_readers_get(tmp_path):
    options = {"optimizer": optax.sgd(1.0), "accumulate": 2, "ema_decay": 0.27}
    unbroken = train(tmp_path / "a", Climbing(), steps=4, **options)
    train(tmp_path / "b", Climbing(), steps=2, **options)
    chex.assert_trees_all_equal(train(tmp_path / "b", Climbing(), steps=4, **options), unbroken)
    expected = 0
    for step, decay in enumerate([2 / 11, 3 / 12, 0.27, 0.27], 1):
        expected = decay * expected + (1 - decay) * step
    assert unbroken["params"]["w"] == pytest.approx(expected)
    assert unbroken["batch_stats"]["mean"] == pytest.approx(2 * expected)
    assert logged(tmp_path / "b", "loss") == [(1, 0), (2, -1), (3, -2), (4, -3)]
    assert logged(tmp_path / "a", "val/score") == [(4, unbroken["params"]["w"])]
    best = engine.Checkpoints(tmp_path / "a").read("best", 4, variables=unbroken)
    chex.assert_trees_all_equal(best["variables"], unbroken)
    with pytest.raises(engine.MismatchError, match="trained with a moving average"):
        train(tmp_path / "a", Climbing(), **options | {"ema_decay": 0})


@given(st.floats(0.01, 0.9999), st.integers(1, 10**6))
def test_unchanged_weights_stay_exact_and_integers_are_copied(decay, step):
    old, new = (
        {"frozen": normal(0, 64), "n": np.int32(1)},
        {"frozen": normal(0, 64), "n": np.int32(7)},
    )
    chex.assert_trees_all_equal(jax.jit(update_average)(old, new, decay, step), new)


def test_variables_too_coarse_to_average_are_refused():
    with pytest.raises(ValueError, match=r"(?s)param_dtype.*params/w is bfloat16"):
        check_precision({"params": {"w": jax.ShapeDtypeStruct((2,), jnp.bfloat16)}})
