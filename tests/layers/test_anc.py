import jax
import jax.numpy as jnp
import numpy as np
import pytest

from freqjax import ANCHead, Conv4D, NeighbourhoodConsensus, weights
from freqjax.ops.volumes import swap_images
from tests import naive
from tests.checks import MatchingVector, assert_close, normal, with_gradients

KEY = jax.random.key(0)
VOLUME = abs(normal(0, 1, 3, 4, 5, 2, 1))


@pytest.mark.parametrize(
    ("variant", "count"), [("a", 180_033), ("b", 176_833), ("c", 128_833), ("d", 125_633)]
)
def test_parameter_count(variant, count):
    shapes = jax.eval_shape(NeighbourhoodConsensus(variant).init, KEY, VOLUME)
    assert sum(x.size for x in jax.tree.leaves(shapes)) == count


def test_without_symmetry_each_stage_runs_once():
    module = NeighbourhoodConsensus("b", symmetric=False)
    variables = weights.from_torch(module, MatchingVector("consensus_b").under("w/"), VOLUME)

    def layer(name, x):
        own = variables["params"][name]
        return jax.nn.relu(naive.conv4d(x, own["kernel"]) + own["bias"].reshape(1, 1, 1, 1, 1, -1))

    first = jnp.concatenate([layer("conv0_0", VOLUME), layer("conv1_0", VOLUME)], axis=-1)
    assert_close(
        jax.jit(module.apply)(variables, VOLUME), layer("conv2_2", layer("conv2_0", first))
    )


def test_a_new_head_is_symmetric_alive_and_matches_by_features_in_bfloat16():
    target = abs(normal(0, 1, 5, 4, 64))
    source, head = target[:, 1:4], ANCHead(self_similarity=False, dtype=jnp.bfloat16)
    volume, variables = jax.jit(head.init_with_output)(KEY, source, target)
    assert volume.dtype == jnp.float32
    np.testing.assert_array_equal(volume.reshape(12, 20).argmax(axis=1), np.arange(4, 16))
    assert_close(swap_images(jax.jit(head.apply)(variables, target, source)), volume, 5e-2)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Conv4D(2, (3, 3)), "one odd size or four"),
        (Conv4D(2, 4), "one odd size or four"),
        (NeighbourhoodConsensus("e"), "variant is 'e'"),
        (NeighbourhoodConsensus("d", kernel_size=3), 'Only variant "a"'),
    ],
)
def test_bad_options_are_named(module, message):
    with pytest.raises(ValueError, match=message):
        module.init(KEY, VOLUME)


def test_the_heads_gradient_runs_on_a_batch_of_eight():
    """These shapes crash the CPU runtime of jax 0.10 if a volume is reduced with all its axes."""
    x, head = abs(normal(0, 8, 4, 4, 16)), ANCHead()
    variables = jax.tree.map(
        lambda array: np.full(array.shape, 0.01, "f"), jax.eval_shape(head.init, KEY, x, x)
    )
    assert all(
        np.isfinite(y).all() for y in jax.tree.leaves(with_gradients(head.apply, variables, x, x))
    )
