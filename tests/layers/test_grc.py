import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

from freqjax import GatedShift, GlobalReceptiveConv
from tests import naive
from tests.checks import assert_close, normal

KEY = jax.random.key(0)
X = normal(0, 2, 9, 8, 16)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strides": 2, "padding": "VALID", "use_bias": False},
        {"kernel_dilation": 2, "feature_group_count": 2},
        {"dtype": jnp.bfloat16},
    ],
)
@pytest.mark.parametrize("wrap", ["patches", "torus"])
def test_is_nn_conv_on_the_shifted_input(options, wrap):
    shift = {"grid": (2, 4), "portion": 0.5, "wrap": wrap}
    plain, grc = nn.Conv(6, (3, 3), **options), GlobalReceptiveConv(6, (3, 3), **options, **shift)
    variables = plain.init(KEY, X)
    chex.assert_trees_all_equal(grc.init(KEY, X), variables)
    expected = plain.apply(variables, naive.global_shift(X, **shift))
    chex.assert_trees_all_equal(grc.apply(variables, X), expected)


def test_takes_any_leading_axes_as_nn_conv_does():
    grc = GlobalReceptiveConv(6, (3, 3), grid=(2, 2))
    variables = grc.init(KEY, X)
    expected = grc.apply(variables, X)
    assert_close(jax.vmap(grc.apply, (None, 0))(variables, X), expected)
    assert_close(grc.apply(variables, X[None])[0], expected)


def test_a_one_dimensional_kernel_is_refused():
    with pytest.raises(ValueError, match=r"\(3, 3\)"):
        GlobalReceptiveConv(6, 3).init(KEY, X)


def test_a_gated_shift_starts_as_the_identity_and_opens_to_the_shift():
    gated = GatedShift(grid=(2, 2))
    variables = gated.init(KEY, X)
    chex.assert_trees_all_equal(gated.apply(variables, X), X)
    opened = jax.tree.map(jnp.ones_like, variables)
    assert_close(
        gated.apply(opened, X), naive.global_shift(X, grid=(2, 2), portion=0.5, wrap="patches")
    )
