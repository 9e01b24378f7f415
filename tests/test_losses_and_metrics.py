import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AxisType, PartitionSpec

from benchmarks.platforms import formulations_of
from freqjax import losses
from freqjax.metrics import Confusion
from tests.checks import assert_close, assert_same_function, normal

LOGITS = normal(0, 2, 5, 7, 4)
seeds = st.integers(0, 2**16)


@pytest.fixture(autouse=True)
def _no_implicit_rank_promotion():
    with jax.numpy_rank_promotion("raise"):
        yield


def random_labels(seed, values=(0, 1, 2, 255)):
    return np.random.default_rng(seed).choice(values, LOGITS.shape[:-1]).astype(np.uint8)


@given(seeds)
def test_cross_entropy_weighs_classes_and_counts_ignored_pixels_in_the_mean(seed):
    labels, weights = random_labels(seed), np.array([0.5, 2, 1, 3])
    safe = np.where(labels == 255, 0, labels)
    each = optax.softmax_cross_entropy_with_integer_labels(LOGITS, safe) * weights[safe]
    expected = np.where(labels == 255, 0, each).mean()
    assert_close(losses.cross_entropy(LOGITS, labels, class_weights=weights), expected)


@pytest.mark.parametrize("gamma", [0.5, 2])
def test_the_focal_loss_follows_its_formula(gamma):
    labels, weights = random_labels(0), np.array([0.5, 2, 1, 3])
    safe, logits = np.where(labels == 255, 0, labels), LOGITS[:, ::2, ::3]

    def plainly(logits):
        resized = jax.image.resize(logits, LOGITS.shape, "linear")
        each = optax.softmax_cross_entropy_with_integer_labels(resized, safe)
        return ((labels != 255) * weights[safe] * (1 - jnp.exp(-each)) ** gamma * each).mean()

    def ours(logits):
        return losses.segmentation(logits, labels, class_weights=weights, focal_gamma=gamma)[0]

    assert_same_function(ours, plainly, logits)


@pytest.mark.usefixtures("platform")
def test_the_focal_loss_has_a_finite_gradient_where_it_is_certain():
    def total(logits):
        labels, gammas = np.zeros(3, int), (1e-3, 0.5, 1, 50)
        return sum(losses.cross_entropy(logits, labels, focal_gamma=gamma) for gamma in gammas)

    value, gradient = jax.jit(jax.value_and_grad(total))(
        np.array([[0, -np.inf], [200, 0], [0, -16]])
    )
    assert 0 <= value < 1e-6
    assert (abs(gradient) < 1e-6).all()


def test_on_an_accelerator_the_focal_loss_saves_no_resized_logits():
    def loss(logits):
        return losses.segmentation(logits, np.zeros((1, 32, 32), int), focal_gamma=2)[0]

    with formulations_of("cuda"):
        saved = jax.eval_shape(lambda x: jax.vjp(loss, x)[1], normal(0, 1, 8, 8, 50))
    assert sum(x.size for x in jax.tree.leaves(saved)) < 32 * 32 * 50 / 4


@pytest.mark.parametrize("gamma", [-1, np.nan, np.inf])
def test_a_bad_focal_gamma_is_named(gamma):
    with pytest.raises(ValueError, match="focal_gamma must be finite and at least 0"):
        losses.segmentation(LOGITS, random_labels(0), focal_gamma=gamma)


@given(seeds)
def test_dice_follows_its_formula(seed):
    labels = random_labels(seed)
    p, t = np.asarray(jax.nn.softmax(LOGITS))[labels != 255], labels[labels != 255]
    scores = [(2 * p[t == k, k].sum() + 1) / (p[:, k].sum() + (t == k).sum() + 1) for k in set(t)]
    assert_close(losses.dice(LOGITS, labels), 1 - np.mean(scores))


@pytest.mark.usefixtures("platform")
def test_huge_and_masked_logits_give_the_loss_and_gradient_of_log_softmax():
    logits = np.array([[-np.inf, -np.inf, 3, 1], [500, -500, 0, 499], [-900, -901, -999, -np.inf]])
    labels = np.array([3, 1, 0])

    def plainly(logits):
        return -jax.nn.log_softmax(logits)[np.arange(3), labels].mean()

    ours = jax.value_and_grad(losses.cross_entropy)(logits, labels)
    assert_close(ours, jax.value_and_grad(plainly)(logits), 1e-4)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch_gives_the_same_cross_entropy_and_is_not_gathered(kind):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(4, 5, 6, 3)).astype("f"), rng.choice([0, 1, 2, 255], (4, 5, 6))
    loss = jax.jit(jax.value_and_grad(lambda *x: losses.cross_entropy(*x, class_weights=[1, 2, 4])))
    expected = loss(*inputs)
    with jax.set_mesh(jax.make_mesh((4,), ("data",), (kind,), devices=jax.devices("cpu"))):
        inputs = jax.device_put(inputs, PartitionSpec("data"))
        compiled = loss.lower(*inputs).compile()
        assert "all-gather" not in compiled.as_text()
        assert_close(compiled(*inputs), expected)


@pytest.mark.parametrize("loss", [losses.cross_entropy, losses.dice])
def test_edge_cases_of_a_loss(loss):
    value, gradient = jax.value_and_grad(loss)(LOGITS, random_labels(0, [255]))
    assert value == 0
    assert not gradient.any()
    labels = random_labels(0)
    assert loss(100 * jax.nn.one_hot(labels, 4), labels) < 1e-6
    assert loss(jnp.asarray(LOGITS, jnp.bfloat16), labels).dtype == jnp.float32
    assert np.isnan(loss(LOGITS, random_labels(0, [0, 4])))
    with pytest.raises(ValueError, match=r"ops\.resize"):
        loss(LOGITS[:, :2], labels)


@given(seeds)
def test_merged_confusions_give_the_iou_of_the_whole(seed):
    labels, predicted = random_labels(seed), random_labels(seed + 1, [0, 1, 2])
    parts = [
        Confusion.of(*pair, num_classes=4, ignore_label=255)
        for pair in zip(labels, predicted, strict=True)
    ]
    total = sum(parts, Confusion.empty(4))
    a, b = labels[labels != 255], predicted[labels != 255]
    expected = [((a == k) & (b == k)).sum() / ((a == k) | (b == k)).sum() for k in range(3)]
    np.testing.assert_allclose(total.iou(), [*expected, np.nan])
    assert total.pixel_accuracy() == (a == b).mean()


def test_confusion_refuses_labels_outside_the_classes():
    with pytest.raises(ValueError, match="outside the classes 0 to 1"):
        Confusion.of(np.array([0, 2]), np.array([0, 0]), num_classes=2, ignore_label=255)
