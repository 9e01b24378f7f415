"""Comparisons with reference vectors and with naive implementations."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from freqjax import weights

VECTORS = Path(__file__).parent / "vectors"


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(actual, expected, tolerance=2e-5, floor=0.0):
    """Each array's largest error, relative to its largest expected value (or to `floor`)."""

    def check(path, a, b):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        assert a.shape == b.shape, jax.tree_util.keystr(path)
        limit = tolerance * np.abs(b).max(initial=floor)
        assert np.abs(a - b).max(initial=0) <= limit, jax.tree_util.keystr(path)

    jax.tree.map_with_path(check, actual, expected)


def with_gradients(function, *inputs, cotangent=None):
    """Outputs and the gradients of every input, for a fixed random cotangent by default."""

    @jax.jit
    def run(*inputs):
        outputs, pullback = jax.vjp(function, *inputs)
        random = jax.tree.map(lambda y: jnp.asarray(normal(7, *y.shape), y.dtype), outputs)
        return outputs, pullback(random if cotangent is None else cotangent)

    return run(*inputs)


def assert_same_function(function, reference, *inputs, floor=0.0):
    outputs, gradients = with_gradients(function, *inputs)
    expected_outputs, expected_gradients = with_gradients(reference, *inputs)
    assert_close(outputs, expected_outputs, floor=floor)
    assert_close(gradients, expected_gradients, 1e-4, floor)


class Vector:
    def __init__(self, name):
        self.arrays = dict(np.load(VECTORS / "semantic" / f"{name}.npz"))
        self.config = json.loads(str(self.arrays["config"]))

    def __getitem__(self, prefix):
        return {
            key.removeprefix(f"{prefix}/"): value
            for key, value in self.arrays.items()
            if key.startswith(f"{prefix}/")
        }

    def check_op(self, function, prefix="", tolerance=1.0):
        """`function(**inputs)` must give the output "y" and its gradients."""
        y, (gradients,) = with_gradients(
            lambda inputs: function(**inputs), self["in"], cotangent=self["cot"]["y"]
        )
        assert_close(y, self[f"{prefix}out"]["y"], 2e-5 * tolerance)
        assert_close(gradients, self[f"{prefix}grad/in"], 1e-4 * tolerance)

    def check_module(self, module, example_inputs, apply, tolerance=1.0):
        """`apply(variables, **inputs)` must give the outputs by name and all gradients."""
        variables = weights.from_torch(module, self["w"], *example_inputs)
        outputs, (of_params, of_inputs) = with_gradients(
            lambda params, inputs: apply({**variables, "params": params}, **inputs),
            variables["params"],
            self["in"],
            cotangent=self["cot"],
        )
        expected = weights.from_torch(module, self["w"] | self["grad/w"], *example_inputs)
        assert_close(outputs, self["out"], 2e-5 * tolerance)
        assert_close(of_inputs, self["grad/in"], 1e-4 * tolerance)
        assert_close(of_params, expected["params"], 1e-4 * tolerance)
        return variables


class InstanceVector(dict):
    """The arrays of a file in vectors/instance, by key."""

    folder = "instance"

    def __init__(self, name):
        super().__init__(np.load(VECTORS / self.folder / f"{name}.npz"))
        self.config = json.loads(str(self["config"]))

    def under(self, prefix):
        return {k.removeprefix(prefix): v for k, v in self.items() if k.startswith(prefix)}


class MatchingVector(InstanceVector):
    """A file in vectors/correspondence, whose limit is 1e-4."""

    folder = "correspondence"

    def check_module(self, module, *names):
        """The output and all gradients. Of a large kernel's, the file has every 13th value."""
        inputs, state = [self[name] for name in names], self.under("w/")
        variables = weights.from_torch(module, state, *inputs)
        y, (of_variables, *of_inputs) = with_gradients(
            module.apply, variables, *inputs, cotangent=self["cotangent"]
        )
        assert_close((y, of_inputs), (self["out"], [self[f"grad/{n}"] for n in names]), 1e-4)
        known = {name: np.full(array.shape, np.nan) for name, array in state.items()}
        for name, sample in self.under("grad_sub/w/").items():
            known[name].ravel()[::13] = sample
        expected = weights.from_torch(module, known | self.under("grad/w/"), *inputs)
        for ours, theirs in zip(*map(jax.tree.leaves, (of_variables, expected)), strict=True):
            assert np.isfinite(theirs).any()
            assert_close(ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)], 1e-4)


def assert_matches(actual, expected):
    """The limit that the instance vectors come with."""
    assert_close(actual, expected, 5e-5)


def random_boxes(rng, *shape, side=100, least=1):
    corners = rng.uniform(-0.2 * side, side, (*shape, 2))
    sizes = np.exp(rng.uniform(np.log(least), np.log(side), (*shape, 2)))
    return np.concatenate([corners, corners + sizes], axis=-1).astype(np.float32)
