import argparse
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from freqjax import weights
from freqjax.weights.sources import read_checkpoint

numbers = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes()


@settings(max_examples=60)
@given(
    arrays.arrays(numbers, arrays.array_shapes(min_dims=0, min_side=0)),
    st.integers(2, 5),
    st.booleans(),
)
def test_numpy_pickles_of_any_protocol_are_read(tmp_path_factory, array, protocol, turned):
    array, path = array.T if turned else array, tmp_path_factory.mktemp("pickle") / "a.pkl"
    content = {"model": {"a": array, "b": np.float32(2), "text": np.array(["x"])}}
    path.write_bytes(pickle.dumps(content | {"args": argparse.Namespace(size=3)}, protocol))
    state, notes = read_checkpoint(path)
    np.testing.assert_array_equal(state.pop("a"), array)
    assert (state, notes) == ({"b": 2}, {"size": 3})


def test_an_array_of_objects_is_not_built(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"a": np.array([Payload()])}))
    with pytest.raises(ValueError, match="could run code"):
        weights.read_state_dict(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()
