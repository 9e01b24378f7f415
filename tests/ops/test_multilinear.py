"""`contract` against JAX's own derivatives of the same product."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from freqjax.ops import costs
from freqjax.ops.multilinear import contract
from tests.checks import assert_close, normal

INPUTS = normal(0, 2, 3), normal(1, 3, 4), normal(2, 2, 4) > 0


def plain(left, right, mask):
    return left @ right * mask


def ours(left, right, mask):
    contractions = (
        plain,
        lambda result, right, mask: result * mask @ right.T,
        lambda result, left, mask: left.T @ (result * mask),
    )
    return contract(contractions, None, left, right, fixed=(mask,))


@settings(max_examples=4)
@given(st.tuples(*[st.sampled_from([None, 0, 1, 2])] * 3).filter(lambda x: x != (None,) * 3))
@example((None, None, 1))
@example((2, None, 0))
def test_any_arguments_may_be_mapped_or_shared(axes):
    inputs = [
        x if axis is None else np.stack([x, x[::-1]], axis)
        for x, axis in zip(INPUTS, axes, strict=True)
    ]

    def hessian(product):
        def scalar(*factors):
            return jnp.sin(jax.vmap(product, axes)(*factors, inputs[2])).sum()

        return jax.jit(jax.hessian(scalar, (0, 1)))(*inputs[:2])

    assert_close(hessian(ours), hessian(plain))


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_the_modes_compose_through_scan_and_remat(outer, inner):
    def second(product):
        @jax.checkpoint
        def step(left, _):
            return jnp.sin(product(left, left.T @ INPUTS[0], INPUTS[2][:, :3])), None

        return jax.jit(outer(inner(lambda x: jax.lax.scan(step, x, length=2)[0])))(INPUTS[0])

    assert_close(second(ours), second(plain))


def test_the_given_gradient_is_used_outside_jit_too():
    def doubled(x):
        return contract((lambda x: 2 * x, lambda cotangent: 3 * cotangent), None, x)

    assert jax.jvp(doubled, (1.0,), (5.0,)) == (2, 10)
    assert jax.grad(doubled)(1.0) == 3


def test_a_factor_without_a_tangent_costs_no_product():
    gradient = jax.make_jaxpr(jax.grad(lambda left: ours(left, *INPUTS[1:]).sum()))(INPUTS[0])
    assert costs.flops(gradient.jaxpr, "cpu") == 2 * (2 * 2 * 3 * 4)
