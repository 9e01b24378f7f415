"""A user's own optimiser, model and callbacks."""

import json
import signal
import sys

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from freqjax import engine
from freqjax.engine.callbacks import Callbacks
from freqjax.engine.signals import StopRequest
from freqjax.engine.step import Trainer
from freqjax.errors import InputError, Stopped
from tests.checks import assert_close, normal
from tests.engine.test_loop import SGD, Regression, logged, prepare, train

MASK = {"w": True, "frozen": True, "gain": False, "index": False}


class Unusual(Regression):
    """A frozen, a scalar, a boxed and an integer parameter, and collections of odd types."""

    def init(self, key):
        params = {
            "w": jnp.ones((128, 128)) / 128,
            "frozen": jnp.full(128, 0.3),
            "gain": nn.Partitioned(jnp.asarray(1.0), ()),
            "index": jnp.arange(128)[::-1],
        }
        other = {"key": key, "count": 0, "seen": False}
        return {"params": params, "other": other, "batch_stats": {}}

    def role(self, path):
        return "frozen" if path[0] == "frozen" else "head"

    def loss(self, variables, batch, key):
        p, count = variables["params"], variables["other"]["count"]
        error = p["gain"].value * (batch[:, p["index"]] @ p["w"]) + p["frozen"]
        other = {"key": key, "count": count + 1, "seen": True}
        return {"squares": jnp.mean(error**2)}, {"other": other, "intermediates": {"e": error}}

    def validate(self, variables, mesh):
        return {"score": float(jax.random.uniform(variables["other"]["key"]))}


def test_an_optimiser_with_masks_trains_an_unusual_model_as_it_would_by_hand(tmp_path):
    labels = {"w": "a", "frozen": "a", "gain": "b", "index": "b"}
    decayed = optax.chain(optax.add_decayed_weights(0.1, MASK), optax.clip_by_global_norm(0.5))
    by_label = optax.partition({"a": optax.sgd(0.1, momentum=0.9), "b": optax.sgd(0.2)}, labels)
    optimizer = optax.chain(decayed, by_label, optax.contrib.reduce_on_plateau(accumulation_size=9))
    options = {"fsdp": 2, "accumulate": 2}
    train(tmp_path, Unusual(), optimizer, steps=1, **options)
    trained = train(tmp_path, Unusual(), optimizer, steps=2, **options)

    task = Unusual()
    variables = task.init(jax.random.key(0))
    fixed = {name: variables["params"][name] for name in ("frozen", "index")}

    @jax.jit
    def by_hand(params, state, batch):
        def loss(params):
            return task.loss(variables | {"params": params | fixed}, batch, None)[0]["squares"]

        updates, state = optimizer.update(jax.grad(loss)(params), state, params, value=0.0)
        return optax.apply_updates(params, updates) | {"frozen": fixed["frozen"]}, state

    params = variables["params"] | {"index": jnp.zeros(128)}
    state, batches = optimizer.init(params), task.batches(8, 0, range(8))
    for _ in range(2):
        params, state = by_hand(params, state, next(batches))
    assert_close(trained["params"], params | fixed, 1e-6)
    chex.assert_trees_all_equal({name: trained["params"][name] for name in fixed}, fixed)
    assert (trained["other"]["count"], trained["other"]["seen"]) == (4, True)
    assert not logged(tmp_path, "learning_rate")


def test_the_built_in_optimiser_and_the_average_take_an_unusual_model():
    task, (plan, mesh) = Unusual(), prepare(accumulate=2, ema_decay=0.9)
    trainer = Trainer(task, plan, engine.OptimizerOptions(clip_norm=1.0), mesh)
    state, batch = trainer.initial_state(), next(task.batches(4, 0, range(4)))
    for number in (1, 2, 3):
        state, _ = trainer.step(state, batch, trainer.rng_seed(number), np.zeros(4, np.int32))
    assert (state.variables["other"]["count"], state.average["other"]["count"]) == (3, 2)
    np.testing.assert_array_equal(state.average["params"]["frozen"], np.float32(0.3))


def test_a_line_search_gets_the_loss_function():
    task, (plan, mesh) = Regression(noise=0), prepare()
    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=20)
    trainer = Trainer(task, plan, optax.chain(optax.sgd(100.0), search), mesh)
    arguments = next(task.batches(8, 0, range(8))), trainer.rng_seed(1), np.zeros(4, np.int32)
    state, before = trainer.step(trainer.initial_state(), *arguments)
    assert trainer.step(state, *arguments)[1]["loss"] < before["loss"]


@pytest.mark.parametrize(
    ("optimizer", "options", "message"),
    [
        (optax.adam, {}, r"such as optax.adam\(1e-3\)"),
        (optax.adamw(1.0, mask={"params": {"w": True}}), {}, r"(?s)does not fit.*keys are \['w'\]"),
        (optax.lbfgs(), {"accumulate": 2}, r"(?s)value_fn.*only value if accumulate"),
        (SGD, {"batch_size": 6}, "multiple of 4.*Try 8"),
        (SGD, {"steps": 1e3}, "steps must be a whole number"),
        (SGD, {"ema_decay": 1}, "below 1"),
        (SGD, {"patience": 2}, "Set eval_every"),
    ],
)
def test_what_cannot_train_is_refused_by_cause(optimizer, options, message):
    def trace():
        plan, mesh = prepare(**options)
        engine.trace_step(Regression(), plan, optimizer, mesh, normal(0, 128), "cpu")

    with pytest.raises(InputError, match=message):
        trace()


class Changed(Regression):
    def __init__(self, **params):
        super().__init__()
        self.params = params

    def init(self, key):
        return super().init(key) | {"params": self.params}


@pytest.fixture(scope="module")
def stateless_run(tmp_path_factory):
    """Plain SGD's state has no arrays at all."""
    workdir = tmp_path_factory.mktemp("run")
    train(workdir, Regression(), optax.sgd(0.1), steps=3)
    return workdir


W = np.zeros((128, 256), np.float32)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"optimizer": optax.adam(0.1)}, r"optimiser's state differs.*0/mu/w: absent there"),
        ({"optimizer": optax.chain(optax.clip(1), optax.sgd(0.1))}, "optimiser's state differs"),
        ({"optimizer": optax.identity()}, "optimiser's state differs"),
        ({"accumulate": 2}, "optimiser's state differs.*accumulation"),
        ({"ema_decay": 0.9}, "trained without a moving average"),
        ({"task": Changed(w=W[:5])}, r"params/w: float32\[128, 256\] there, float32\[5, 256\] now"),
        ({"task": Changed(w=W.astype(np.float16))}, r"model's variables differ.*float16"),
        ({"task": Changed(v=W)}, "params/v: absent there.*params/w: .* absent now"),
    ],
)
def test_another_optimiser_or_model_is_refused_and_nothing_is_touched(
    stateless_run, change, message
):
    def files():
        return {path: path.stat().st_mtime_ns for path in stateless_run.rglob("*")}

    before = files()
    with pytest.raises(engine.MismatchError, match=f"(?s){message}"):
        train(stateless_run, **{"task": Regression(), "optimizer": optax.sgd(0.1)} | change)
    assert files() == before


def test_an_optimiser_with_no_state_resumes(tmp_path):
    for steps in (1, 2):
        variables = train(tmp_path, Regression(), optax.scale(-0.1), steps=steps)
    assert variables["counts"]["n"] == 2
    assert not list(tmp_path.glob("metrics-earlier-*"))


def test_callbacks_get_every_row_although_one_fails(tmp_path, caplog, capsys):
    def spoil(step, scalars):
        scalars.clear()
        raise ConnectionError("the tracker is down")

    rows = []
    callbacks = [spoil, lambda step, scalars: rows.append({"step": step, **scalars})]
    train(tmp_path, Regression(scores=[np.float32(0.5)]), callbacks=callbacks, steps=2)
    assert rows == list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()))
    assert rows[-1] == {"step": 2, "val/score": 0.5}
    assert caplog.text.count("ConnectionError: the tracker is down") == 1
    assert caplog.text.count("Compiling the training step") == 1
    assert "step 0/2, compiling" in capsys.readouterr().err


def test_a_callback_that_exits_stops_the_run_once_it_is_saved(tmp_path):
    with pytest.raises(Stopped):
        train(tmp_path, Regression(), callbacks=[lambda *_: sys.exit()], checkpoint_every=100)
    assert engine.Checkpoints(tmp_path).steps() == [2]


def test_a_second_ctrl_c_interrupts_a_callback():
    def hang(step, scalars):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Callbacks([hang], StopRequest(signal.SIGINT, is_urgent=True))(1, {})


@pytest.mark.parametrize("callbacks", [print, ["wandb"]])
def test_callbacks_must_be_a_list_of_functions(callbacks):
    with pytest.raises(InputError, match="list of functions"):
        Callbacks(callbacks, StopRequest())
