"""The engine, driven by a regression task that has nothing to do with images."""

import itertools
import json
import re
import shutil
import time

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from freqjax import engine
from freqjax.engine.step import Trainer
from tests.checks import assert_close, normal

SGD = engine.OptimizerOptions()


class Regression:
    class_names = ("only",)
    main_metric = "score"

    def __init__(self, noise=0.1, scores=(), stop_at=None, nan_at=None):
        self.facts = {}
        self.noise, self.scores, self.stop_at, self.nan_at = noise, list(scores), stop_at, nan_at

    def init(self, key):
        return {"params": {"w": jax.random.normal(key, (128, 256))}, "counts": {"n": jnp.zeros(())}}

    def load_pretrained(self, variables):
        return variables

    def role(self, path):
        return "head"

    def batches(self, batch_size, start, rows):
        for first in itertools.count(start, batch_size):
            if first == self.stop_at:
                raise KeyboardInterrupt
            batch = np.stack([normal(n, 128) for n in first + np.array(rows)])
            yield batch * np.nan if first == self.nan_at else batch

    def loss(self, variables, batch, key):
        error = batch @ variables["params"]["w"] + self.noise * jax.random.normal(key, (256,))
        return {"squares": jnp.mean(error**2)}, {"counts": {"n": variables["counts"]["n"] + 1}}

    def preview(self, variables, mesh):
        return b"a picture"

    def validate(self, variables, mesh):
        return {"score": self.scores.pop(0)} if self.scores else {}


def prepare(fsdp=1, **options):
    defaults = {"steps": 6, "batch_size": 8, "log_every": 1, "checkpoint_every": 2, "eval_every": 0}
    return engine.Plan(**defaults | options), engine.make_mesh(fsdp)


def train(workdir, task, optimizer=SGD, callbacks=(), **options):
    """Returns the variables of the newest checkpoint."""
    plan, mesh = prepare(**options)
    checkpoints = engine.Checkpoints(workdir)
    engine.train(task, plan, optimizer, mesh, checkpoints, record={}, callbacks=callbacks)
    shapes = engine.with_shardings(jax.eval_shape(task.init, jax.random.key(0)), mesh)
    return jax.device_get(checkpoints.read(*checkpoints.find(), variables=shapes)["variables"])


def logged(workdir, name):
    records = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [(record["step"], record[name]) for record in records if name in record]


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, caplog, accumulate):
    unbroken = train(tmp_path / "a", Regression(), accumulate=accumulate)
    with pytest.raises(KeyboardInterrupt):
        train(
            tmp_path / "b", Regression(stop_at=5 * 8 - 8 * (accumulate - 1)), accumulate=accumulate
        )
    with (tmp_path / "b/metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "lo')
    chex.assert_trees_all_equal(
        train(tmp_path / "b", Regression(), accumulate=accumulate), unbroken
    )
    assert "Resuming from step 2" in caplog.text
    assert unbroken["counts"]["n"] == 6 * accumulate
    assert logged(tmp_path / "b", "loss") == logged(tmp_path / "a", "loss")
    assert [step for step, _ in logged(tmp_path / "b", "loss")] == [1, 2, 3, 4, 5, 6]
    assert list((tmp_path / "b/tensorboard").glob("events.out.tfevents.*"))


def test_fsdp_gathers_parameters_even_where_the_batch_would_be_smaller():
    plan, mesh = prepare(fsdp=4)
    _, step = engine.trace_step(Regression(), plan, SGD, mesh, normal(0, 128), "cpu")
    gathered = re.findall(r"(\[[\d,]*\])\S* all-gather\(", step.lower().compile().as_text())
    assert set(gathered) == {"[128,256]"}


@pytest.mark.parametrize("options", [{"fsdp": 2}, {"fsdp": 4, "accumulate": 2}])
def test_sharding_and_accumulation_do_not_change_the_result(tmp_path, options):
    plain = train(tmp_path / "a", Regression(noise=0))
    assert_close(
        train(tmp_path / "b", Regression(noise=0), **options)["params"], plain["params"], 1e-6
    )
    assert_close(logged(tmp_path / "b", "loss"), logged(tmp_path / "a", "loss"))


def test_the_step_shards_and_donates_its_state():
    plan, mesh = prepare(fsdp=2, ema_decay=0.9)
    task = Regression()
    trainer = Trainer(task, plan, SGD, mesh)
    before = trainer.initial_state()
    after, _ = trainer.step(
        before, next(task.batches(8, 0, range(8))), trainer.rng_seed(1), np.zeros(4, np.int32)
    )
    matrices = [x for x in jax.tree.leaves(after) if x.ndim == 2]
    assert [x.addressable_shards[0].data.shape for x in matrices] == [
        (128, 128)
    ] * 3  # The weights, their momentum and their average.
    assert before.variables["params"]["w"].is_deleted()


def test_the_best_checkpoint_survives_worse_scores_and_a_resume(tmp_path):
    train(tmp_path, Regression(scores=[0.2, 0.9, 0.5]), eval_every=2)
    train(tmp_path, Regression(scores=[0.7]), eval_every=2, steps=8)
    checkpoints = engine.Checkpoints(tmp_path)
    best = checkpoints.read_info(*checkpoints.find("best"))
    assert (best.step, best.score, best.class_names, best.format_version) == (4, 0.9, ("only",), 2)
    assert checkpoints.find(4) == ("best", 4)
    assert checkpoints.find() == ("latest", 8)
    assert logged(tmp_path, "val/score") == [(2, 0.2), (4, 0.9), (6, 0.5), (8, 0.7)]
    with pytest.raises(ValueError, match=r"no step 2.*\[4, 6, 8\]"):
        checkpoints.find(2)


def test_an_interrupted_last_validation_is_made_up(tmp_path):
    train(tmp_path, Regression())
    for score in (0.3, 0.4):
        train(tmp_path, Regression(scores=[score]))
    assert logged(tmp_path, "val/score") == [(6, 0.3)]


def test_a_loss_that_is_not_finite_stops_the_run_before_it_is_saved(tmp_path):
    with pytest.raises(ValueError, match=r"step 4: .*squares"):
        train(tmp_path, Regression(nan_at=3 * 8), log_every=100)
    assert engine.Checkpoints(tmp_path).steps() == [2]


def test_newer_and_damaged_checkpoints_are_named(tmp_path):
    train(tmp_path, Regression(), steps=1)
    record = tmp_path / "checkpoints/latest/1/info/metadata"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        engine.Checkpoints(tmp_path).read_info("latest", 1)
    record.write_text("{")
    with pytest.raises(ValueError, match=r"Cannot read the checkpoint .*latest/1"):
        engine.Checkpoints(tmp_path).read_info("latest", 1)


def flip_a_bit(folder):
    file = max(
        (path for path in folder.rglob("*") if path.is_file()), key=lambda p: p.stat().st_size
    )
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def alter_the_checksum(folder):
    record = folder / "info/metadata"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"checksums": {"variables": 1}}))


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        alter_the_checksum,
        lambda folder: shutil.rmtree(folder / "optimizer"),
        lambda folder: (folder / "info/metadata").write_text(""),
    ],
)
def test_a_damaged_checkpoint_is_set_aside_and_the_one_before_is_resumed(tmp_path, damage):
    unbroken = train(tmp_path, Regression())
    damage(tmp_path / "checkpoints/latest/6")
    chex.assert_trees_all_equal(train(tmp_path, Regression()), unbroken)
    assert len(list(tmp_path.glob("checkpoints/damaged-latest-6-*"))) == 1
    assert [step for step, _ in logged(tmp_path, "loss")] == [1, 2, 3, 4, 5, 6]


def test_if_every_checkpoint_is_damaged_nothing_is_touched(tmp_path):
    train(tmp_path, Regression())
    for step in (4, 6):
        alter_the_checksum(tmp_path / f"checkpoints/latest/{step}")
    with pytest.raises(ValueError, match=r"(?s)latest/6.*checksum.*latest/4.*No checkpoint"):
        train(tmp_path, Regression())
    assert (engine.Checkpoints(tmp_path).steps(), len(logged(tmp_path, "loss"))) == ([4, 6], 6)


def test_statistics_that_are_not_finite_are_never_saved(tmp_path):
    class Overflowing(Regression):
        def loss(self, variables, batch, key):
            terms, _ = super().loss(variables, batch, key)
            return terms, {"counts": {"n": (variables["counts"]["n"] + 1) * 1e15}}

    with pytest.raises(ValueError, match="Not finite at step 4: variables"):
        train(tmp_path, Overflowing())
    assert engine.Checkpoints(tmp_path).steps() == [2]


def test_a_reader_follows_training_when_its_checkpoint_is_removed(tmp_path):
    train(tmp_path, Regression(), steps=2)
    checkpoints = engine.Checkpoints(tmp_path)

    def read(kind, step):
        if step == 2:
            train(tmp_path, Regression())
        return checkpoints.read_info(kind, step).step

    assert engine.read_live(checkpoints, None, read) == 6


def test_the_profiler_traces_its_steps_and_the_wait_for_input_is_logged(tmp_path):
    class Slow(Regression):
        def batches(self, *arguments):
            for batch in super().batches(*arguments):
                time.sleep(0.02)
                yield batch

    train(tmp_path, Slow(), profile_steps=(2, 3))
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    assert min(seconds for _, seconds in logged(tmp_path, "input_wait")) >= 0.02
