"""The community detectors, their loss and their training, against dense matrices."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import adjacency, graph_of, normal
from flax import nnx
from numpy.testing import assert_allclose

import graphflow as gf
from graphflow.training import permutation_loss, train_communities
from graphflow.training.community_data import examples


def detector(family="F", classes=2, depth=2):
    """With every parameter random, so that scales and shifts matter."""
    build = lambda: gf.models.CommunityGNN(
        8, classes, family=family, depth=depth, rngs=nnx.Rngs(0)
    )
    rng = np.random.default_rng(0)
    draw = lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32)
    return jax.tree.map(draw, nnx.eval_shape(build))


def walk_of(a):
    return a.T / np.maximum(a.sum(0), 1e-30)[:, None]


def dense_forward(weights, walk, h, xp=np):
    """The scores, and each block's convolution, ReLU, H and PH."""
    first, hidden, readout = weights

    def convolve(h, w):
        return walk @ h @ w[-8:] + (h @ w[:8] if len(w) == 16 else 0)

    stages = []
    for block in first, *hidden:
        x = convolve(h, block[:-2])
        a = xp.maximum(x, 0)
        h = (a - a.mean(0)) / xp.sqrt(a.var(0) + 1e-5) * block[-2] + block[-1]
        stages.append([x, a, h, walk @ h])
    return convolve(h, readout), stages


def brute_force_loss(scores, labels, xp=np):
    onehot = np.eye(scores.shape[1])[labels[labels >= 0]]
    orders = itertools.permutations(range(scores.shape[1]))
    errors = [((scores[labels >= 0] - onehot[:, o]) ** 2).sum() for o in orders]
    return xp.stack(errors).min() / (2 * len(onehot))


def dataset(nodes, classes, seed, **options):
    labels = (np.arange(nodes, dtype=np.int32) % (classes + 1)) - 1
    features = normal(nodes, 8, seed=seed).astype(np.float32)
    graph = graph_of(adjacency(nodes, seed=seed, **options))
    return gf.data.Dataset(graph, features, labels)


@pytest.mark.parametrize("family", ["F", "F'"])
def test_each_graph_of_a_padded_batch_gets_its_dense_scores(family):
    matrices = [adjacency(11, directed=True), adjacency(14, disconnected=True)]
    graph = gf.pad(gf.batch(map(graph_of, matrices)), 30, 200)
    x = normal(30, 8).astype(np.float32)
    x[25:] = np.nan
    model = detector(family)
    expected = [
        dense_forward(jax.tree.leaves(model), walk_of(a), part)[0]
        for a, part in zip(matrices, np.split(x, [11, 25]), strict=False)
    ]
    scores = jax.jit(lambda model, *inputs: model(*inputs))(model, graph, x)
    assert_allclose(scores, np.vstack([*expected, np.zeros((5, 2))]), atol=2e-4)


def test_initial_weights_fill_their_range():
    model = gf.models.CommunityGNN(8, 2, rngs=nnx.Rngs(0))
    hidden = np.asarray(model.hidden[...])
    assert sum(x.size for x in jax.tree.leaves(model)) == 4784
    assert 0.99 < -hidden[:, :-2].min() * 8**0.5 <= 1
    assert 0.99 < hidden[:, :-2].max() * 8**0.5 <= 1
    assert (hidden[:, -2] == 1).all() and (hidden[:, -1] == 0).all()


def test_the_program_does_not_grow_with_depth():
    data = dataset(11, 2, 0)

    def lines(depth):
        total = lambda model, graph: model(graph, data.features).sum()
        program = jax.make_jaxpr(jax.grad(total))(detector(depth=depth), data.graph)
        return str(program).count(" = ")

    assert lines(2) == lines(128)


def test_loss_is_the_least_over_all_permutations_of_each_graph():
    graph = gf.pad(gf.batch([graph_of(adjacency(n)) for n in (11, 14)]), 30)
    for seed in range(5):
        scores = normal(30, 5, seed=seed).astype(np.float32)
        labels = np.random.default_rng(seed).integers(-1, 5, 30)
        parts = slice(11), slice(11, 25)
        expected = [brute_force_loss(scores[at], labels[at]) for at in parts]
        scores[25:] = np.nan
        assert_allclose(permutation_loss(scores, labels, graph=graph), expected, 1e-5)
    scores[np.argmax(labels >= 0)] = np.nan
    assert np.isnan(permutation_loss(scores, labels, graph=graph)).tolist() == [1, 0]


def test_loss_finds_a_renaming_of_thirty_classes():
    labels, order = np.arange(60) % 30, np.random.default_rng(0).permutation(30)
    assert_allclose(permutation_loss(0.5 * np.eye(30)[order[labels]], labels), 0.125)


def test_training_is_sgd_with_momentum_on_the_mean_loss_of_a_batch():
    data = [dataset(13, 3, 0), dataset(16, 3, 1, disconnected=True)]
    model = detector(classes=3)
    start = [x.copy() for x in jax.tree.leaves(model)]

    @jax.jit
    @jax.value_and_grad
    def risk(weights):
        total = 0
        for d in data:
            walk = walk_of(d.graph.to_scipy().toarray())
            scores, _ = dense_forward(weights, walk, d.features, jnp)
            total += brute_force_loss(scores, d.labels, jnp) / 2
        return total

    weights, velocity, losses = start, [0, 0, 0], []
    for _ in range(3):
        loss, gradient = jax.device_get(risk(weights))
        losses.append(loss)
        parts = zip(velocity, gradient, weights, strict=True)
        velocity = [0.5 * v + g + 0.3 * w for v, g, w in parts]
        weights = [w - 0.01 * v for w, v in zip(weights, velocity, strict=True)]

    options = {"momentum": 0.5, "weight_decay": 0.3, "batch_size": 2, "progress": False}
    result = train_communities(
        model, data, epochs=3, learning_rate=0.01, measure_every=2, **options
    )
    assert_allclose(result.losses, losses, 1e-4)
    for found, expected in zip(jax.tree.leaves(result.model), weights, strict=True):
        assert_allclose(found, expected, atol=1e-4)
    assert result.history.step.values.tolist() == [0, 2, 3]
    expected = [losses[0], losses[2], risk(weights)[0]]
    assert_allclose(result.history.loss.mean("graph"), expected, 1e-4)
    assert all(map(np.array_equal, jax.tree.leaves(model), start))
    with pytest.raises(FloatingPointError, match="learning_rate"):
        train_communities(model, data, epochs=50, learning_rate=1e4, **options)


def collapse(h, labels, w):
    """NC1, NC3 and NC4 from their definitions, for two classes."""
    means = np.stack([h[labels == c].mean(0) for c in (0, 1)])
    z, m = h - means[labels], means - means.mean(0)
    within, between = z.T @ z / len(z), m.T @ m / 2
    nearest = ((h[:, None] - means) ** 2).sum(2).argmin(1)
    return {
        "trace_within": within.trace(),
        "trace_between": between.trace(),
        "nc1_ratio": within.trace() / between.trace(),
        "nc1": np.trace(within @ np.linalg.pinv(between, 1e-8)) / 2,
        "nc3": np.linalg.norm(m @ w / np.linalg.norm(m @ w) - (np.eye(2) - 0.5)),
        "nc4": np.mean((h @ w).argmax(1) != nearest),
    }


def test_layers_are_measured_after_aligning_the_classes():
    data = gf.data.ssbm(60, 2, 0.3, 0.02)
    data = dataclasses.replace(data, features=normal(60, 8, seed=1).astype(np.float32))
    renamed, model = dataclasses.replace(data, labels=1 - data.labels), detector()
    model.hidden.get_value()[-1, -1] = 0  # The last shift would favour one class.
    found = gf.training.measure_layers(model, [data, renamed])

    weights = [np.asarray(x, float) for x in jax.tree.leaves(model)]
    walk = walk_of(data.graph.to_scipy().toarray())
    scores, stages = dense_forward(weights, walk, data.features)
    accuracy = np.mean(scores.argmax(1) == data.labels)
    assert accuracy != 0.5
    assert_allclose(found.overlap, abs(2 * accuracy - 1), 1e-5)
    labels = data.labels if accuracy > 0.5 else renamed.labels
    for layer, parts in enumerate(stages):
        for name, h in zip(["convolution", "relu", "H", "PH"], parts, strict=True):
            w = weights[2][8:] if name == "PH" else weights[2][:8]
            for metric, value in collapse(h, labels, w).items():
                assert_allclose(
                    found[metric].sel(layer=layer, features=name), value, 1e-3
                )


def test_missing_features_are_normal_and_belong_to_the_graph():
    a, b = (gf.data.ssbm(60, 2, 0.3, 0.02, seed) for seed in (0, 1))
    ab, ba = (examples(detector(), order) for order in ([a, b], [b, a]))
    first, second = (np.asarray(example.features)[:60] for example in ab)
    assert np.array_equal(ab[0].features, ba[1].features)
    assert abs(np.mean(first * second)) < 0.2 and abs(first.std() - 1) < 0.15


GOOD = dataset(11, 2, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": GOOD.labels + 1}, "Dataset 1: labels"),
        ({"labels": np.full(11, -1)}, "Dataset 1: no node has a label"),
        ({"features": GOOD.features[:, :3]}, "Dataset 1: .* 8 channels"),
        ({"features": GOOD.features * np.inf}, "Dataset 1: Feature 0 of node 0"),
        ({"graph": gf.batch([GOOD.graph])}, "Dataset 1: .* padded or batched"),
        ({"graph": graph_of(-adjacency())}, "negative"),
    ],
)
def test_a_bad_dataset_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        train_communities(detector(), [GOOD, dataclasses.replace(GOOD, **changes)])


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="no datasets"):
        train_communities(detector(), [])
    with pytest.raises(ValueError, match="momentum below 1"):
        train_communities(detector(), [GOOD], momentum=1)
    with pytest.raises(ValueError, match="family"):
        detector("G")
