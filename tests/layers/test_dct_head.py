import jax
import jax.numpy as jnp
import numpy as np
import pytest

from freqjax import ConvDCTMaskHead, DCTMaskHead, ops
from tests.checks import assert_close


@pytest.mark.parametrize("leading", [(), (0,), (2, 3)])
def test_size_and_output_type_at_the_papers_width(leading):
    x = jnp.zeros((*leading, 14, 14, 256), jnp.bfloat16)
    y, shapes = jax.eval_shape(
        DCTMaskHead(dtype=jnp.bfloat16).init_with_output, jax.random.key(0), x
    )
    assert (y.shape, y.dtype) == ((*leading, 300), jnp.float32)
    assert sum(array.size for array in jax.tree.leaves(shapes)) == 55_098_668


def test_the_convolutional_head_encodes_the_mask_that_its_blocks_spell():
    """Each cell's input is passed on as the logits of its 4x4 block, row by row."""
    rows, columns = np.indices((56, 56))
    mask = (rows >= 7) & (rows < 35) & (columns >= 21)
    blocks = np.where(mask, 30.0, -30.0).reshape(14, 4, 14, 4).swapaxes(1, 2).reshape(1, 14, 14, 16)
    head = ConvDCTMaskHead(num_convs=0)
    variables = {"params": {"predictor": {"kernel": np.eye(16), "bias": np.zeros(16)}}}
    enlarged = np.zeros((1, 128, 128), np.float32)
    enlarged[:, 16:80, 48:] = 1
    vector = head.apply(variables, blocks)
    assert_close(vector, ops.dct_encode(mask[None]) * 128 / 56)
    assert np.mean((ops.dct_decode(vector) > 0.5) != enlarged) < 1e-3


@pytest.mark.parametrize("leading", [(), (0,), (2, 3)])
def test_the_convolutional_head_gives_float32_vectors(leading):
    x, head = jnp.zeros((*leading, 14, 14, 8), jnp.bfloat16), ConvDCTMaskHead(dtype=jnp.bfloat16)
    y, _ = jax.eval_shape(head.init_with_output, jax.random.key(0), x)
    assert (y.shape, y.dtype) == ((*leading, 300), jnp.float32)
