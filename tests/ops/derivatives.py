"""Checks first and second derivatives against finite differences, in one compilation."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from tests.checks import assert_close

STEP = 1e-6


def derivatives(function, x, direction):
    """Of a scalar made from `function` of a vector: all that the modes give along `direction`."""

    def scalar(x):
        y = ravel_pytree(function(x))[0]
        return jnp.sin(y + jnp.arange(len(y))).sum()

    def slope(x):
        return jax.grad(scalar)(x) @ direction

    (value, gradient), (tangent, forward) = jax.jvp(jax.value_and_grad(scalar), (x,), (direction,))
    return value, gradient, tangent, forward, jax.grad(slope)(x)


def assert_differentiable_twice(function, *inputs):
    """Forward mode, and Hessian-vector products both ways, under `vmap` and in float64."""
    with jax.enable_x64():
        leaves, tree = jax.tree.flatten(inputs)
        x = np.concatenate([np.ravel(leaf) for leaf in leaves]).astype(float)
        ends = np.cumsum([leaf.size for leaf in leaves])[:-1]
        direction = np.random.default_rng(0).standard_normal(len(x))

        def of_vector(x):
            parts = zip(jnp.split(x, ends), leaves, strict=True)
            return function(*tree.unflatten([part.reshape(leaf.shape) for part, leaf in parts]))

        run = jax.jit(jax.vmap(lambda x: derivatives(of_vector, x, direction)))
        points = x + STEP * np.outer([-1, 0, 1], direction)
        values, gradients, tangents, forward, reverse = map(np.asarray, run(points))
    assert forward[1].any()
    assert_close(tangents[1], (values[2] - values[0]) / (2 * STEP), 1e-5)
    assert_close(tangents[1], gradients[1] @ direction, 1e-9)
    assert_close(forward[1], (gradients[2] - gradients[0]) / (2 * STEP), 1e-5)
    assert_close(reverse, forward, 1e-9)
