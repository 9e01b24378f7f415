"""No sequence of resumes, fine-tunings and edits of the data scores a training example as val."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freqjax.data.digests import of_value
from freqjax.data.history import History
from freqjax.data.layout import Layout
from freqjax.data.sources import DataOptions, Reader
from freqjax.data.splits import Splits
from freqjax.errors import InputError


class Numbers:
    """A split whose examples are numbers. Equal numbers are copies."""

    def __init__(self, numbers):
        self.digests = self.label_digests = [of_value(int(n)) for n in numbers]
        self.numbers, self.image_keys = np.array(numbers, int), set(self.digests)
        self.names, self.groups = list(map(str, range(len(numbers)))), [""] * len(numbers)
        self.labelled = np.ones(len(numbers), bool)

    def __len__(self):
        return len(self.numbers)

    def subset(self, chosen):
        return Numbers(self.numbers[chosen])


def splits_of(numbers, history, **options):
    reader = Reader(
        lambda root: Layout(root, [], str, only="all"), lambda *_, **__: Numbers(numbers), None
    )
    return Splits("numbers", None, DataOptions(**options), reader, history)


def train(numbers, history, **options):
    splits = splits_of(numbers, history, **options)
    splits.begin_training()
    return splits, History.read({"history": splits.history.to_json()}, {})


DATA = st.lists(st.integers(0, 60), min_size=2, max_size=60)


@settings(max_examples=60)
@given(st.lists(st.tuples(DATA, st.booleans()), min_size=1, max_size=4), DATA)
def test_val_never_holds_what_any_earlier_run_trained_on(stages, scored):
    history, trained = History(), set()
    for index, (numbers, resumes) in enumerate(stages):
        history = dataclasses.replace(history, resumed=resumes and index > 0)
        if history.resumed and set(Numbers(numbers).digests) <= history.held_out:
            continue
        splits, history = train(numbers, history, allow_changes=True)
        training = list(splits["train"].numbers)
        held_out = list(splits["val"].numbers) if splits.validation else []
        trained |= set(training)
        assert sorted(training + held_out) == sorted(numbers)
        assert trained.isdisjoint(held_out)
    if set(scored) <= trained:
        with pytest.raises(InputError, match="has trained on all"):
            splits_of(scored, history)["val"]
    else:
        found = set(splits_of(scored, history)["val"].numbers)
        assert found
        assert trained.isdisjoint(found)


@settings(max_examples=40)
@given(DATA, DATA, st.randoms())
def test_a_resume_is_refused_exactly_when_the_training_examples_differ(numbers, other, random):
    first, history = train(numbers, History())
    history, held_out = dataclasses.replace(history, resumed=True), set()
    assert train(random.sample(numbers, len(numbers)), history)[0].history == first.history
    if first.validation:
        held_out = set(first["val"].numbers)
    if sorted(n for n in other if n not in held_out) != sorted(first["train"].numbers):
        with pytest.raises(InputError, match=r"other data|only held-out"):
            train(other, history)


@settings(max_examples=30)
@given(st.integers(2, 200), st.floats(0, 1), st.integers(0, 10**6))
def test_fine_tuning_an_export_on_up_to_twice_its_data_does_not_leak(count, growth, start):
    first, _ = train(range(start, start + count), History())
    second, _ = train(range(start, start + count + int(growth * count)), History(complete=False))
    assert set(first["train"].numbers).isdisjoint(second["val"].numbers)
    assert second.count_trained_on("val") is None


def test_fine_tuning_keeps_the_held_out_examples_and_adds_a_tenth_of_the_new():
    first, history = train(range(100), History())
    second, _ = train(range(120), history)
    assert set(first["val"].numbers) < set(second["val"].numbers)
    assert (len(second["val"]), sum(second["val"].numbers >= 100)) == (12, 2)


def test_data_that_overlaps_training_is_scored_without_the_overlap():
    first, history = train(range(100), History())
    selection = splits_of([*first["train"].numbers[:5], *range(200, 250)], history).select("val")
    assert (len(selection.data), selection.title, selection.num_left_out) == (50, "unseen", 5)
