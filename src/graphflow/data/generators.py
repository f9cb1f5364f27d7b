"""Random graphs with equal classes, at a cost that grows with the edges alone."""

import itertools
import math

import numpy as np
from jaxtyping import Int
from numpy.random import Generator

from graphflow.checks import require_between, require_whole, seeded
from graphflow.data.dataset import Dataset
from graphflow.graph import Graph
from graphflow.graph.arcs import require_size

Indices = Int[np.ndarray, " edges"]
Ends = Int[np.ndarray, "2 edges"]

CITATION = "Kothapalli, Tirer and Bruna 2023"


def ssbm(
    num_nodes: int, num_classes: int, p: float, q: float, seed: int = 0
) -> Dataset:
    """The symmetric stochastic block model. Nodes are sorted by class.

    Each unordered pair of distinct nodes is an edge independently: with probability
    `p` within a class and `q` between classes.

    >>> ssbm(6, 2, p=1, q=0).graph.edges.tolist()
    [[0, 1], [0, 2], [1, 2], [3, 4], [3, 5], [4, 5]]
    """
    n, rng = _checked_class_size(num_nodes, num_classes, p, q), seeded(seed)
    label, pair = _successes(rng, int(num_classes), math.comb(n, 2), p)
    within = n * label + _nth_pair(pair, n)
    class_pair, pair = _successes(rng, math.comb(num_classes, 2), n * n, q)
    between = n * _nth_pair(class_pair, int(num_classes)) + np.divmod(pair, n)
    return _with_classes("ssbm", [within, between], num_classes, n)


def condition_c(
    num_nodes: int, num_classes: int, p: float, q: float, seed: int = 0
) -> Dataset:
    """A graph on which features can collapse exactly. Nodes are sorted by class.

    With n nodes in a class, each class is a random ⌈np⌉-regular graph (one less if
    n⌈np⌉ is odd) and each pair of classes is joined by ⌈nq⌉ disjoint perfect
    matchings. So all nodes of a class have the same number of neighbours in every
    class, which is condition C: PY = YS for the random walk P and one-hot labels Y.

    >>> data = condition_c(200, 2, p=0.07, q=0.01)
    >>> (data.graph.to_scipy() @ np.eye(2)[data.labels])[[0, 99, 100]].tolist()
    [[7.0, 1.0], [7.0, 1.0], [1.0, 7.0]]
    """
    n, rng = _checked_class_size(num_nodes, num_classes, p, q), seeded(seed)
    degree, matchings = _ceiling(n * float(p)), _ceiling(n * float(q))
    degree -= n * degree % 2
    if degree >= n:
        raise ValueError(
            f"p={p} asks for {degree} neighbours within a class of {n} nodes; "
            f"it can be at most {n - 1}/{n}."
        )
    classes = range(num_classes)
    require_size(n * len(classes) * (degree + matchings * classes[-1]), "arcs")
    blocks = [n * label + _regular(rng, n, degree) for label in classes]
    for a, b in itertools.combinations(classes if matchings else (), 2):
        blocks.append(n * np.array([[a], [b]]) + _matchings(rng, n, matchings))
    return _with_classes("condition-c", blocks, num_classes, n)


def _checked_class_size(num_nodes: int, num_classes: int, p: float, q: float) -> int:
    require_whole(1, num_nodes=num_nodes, num_classes=num_classes)
    require_size(int(num_nodes), "nodes")
    if num_nodes % num_classes:
        raise ValueError(
            f"num_nodes={num_nodes} does not divide into {num_classes} equal classes."
        )
    require_between(0, 1, p=p, q=q)
    return int(num_nodes // num_classes)


def _with_classes(name: str, blocks: list[Ends], num_classes: int, n: int) -> Dataset:
    labels = np.arange(num_classes, dtype=np.int32).repeat(n)
    senders, receivers = np.hstack(blocks)
    graph = Graph.from_edges(senders, receivers, len(labels))
    return Dataset(graph, None, labels, name=name, citation=CITATION)


def _ceiling(x: float) -> int:
    """Rounding error, even float32's, must not count: 100 * 0.07 exceeds 7."""
    return math.ceil(x * (1 - 2**-23))


def _successes(
    rng: Generator, blocks: int, trials: int, probability: float
) -> tuple[Indices, Indices]:
    """The block and trial of each success, without visiting the failures."""
    count = rng.binomial(blocks * trials, float(probability))
    require_size(2 * count, "arcs")
    chosen = rng.choice(blocks * trials, count, replace=False, shuffle=False)
    return np.divmod(chosen, trials)


def _nth_pair(index: Indices, n: int) -> Ends:
    """Number the unordered pairs of n points by their distance round a circle."""
    skipped, first = np.divmod(index, n)
    return np.stack([first, (first + 1 + skipped) % n])


def _matchings(rng: Generator, n: int, count: int) -> Ends:
    """Distinct rotations of one shuffled side against the other share no edge."""
    rotated = (np.arange(n) + rng.choice(n, (count, 1), replace=False)) % n
    left, right = rng.permutation(n), rng.permutation(n)
    return np.stack([np.tile(left, count), right[rotated.ravel()]])


def _regular(rng: Generator, n: int, degree: int) -> Ends:
    """Pair up half-edges at random, then switch loops and repeats away.

    A switch turns a faulty edge ab and a random edge cd into ac and bd, which keeps
    every degree. The law is not exactly uniform: tiny graphs get fewer triangles.
    """
    if 2 * degree >= n:  # Switches need room, and the complement has it.
        absent = np.tri(n, dtype=bool)
        absent[tuple(_regular(rng, n, n - 1 - degree))] = True
        return np.stack(np.nonzero(~absent))

    # One integer per edge, so that a sort finds repeats. Loops are multiples of n + 1.
    key = lambda a, b: np.minimum(a, b) * n + np.maximum(a, b)
    is_loop = lambda keys: keys % (n + 1) == 0
    edges = key(*rng.permutation(np.arange(n).repeat(degree)).reshape(2, -1))
    while True:
        edges.sort()
        faulty = np.flatnonzero(is_loop(edges) | (np.diff(edges, prepend=-1) == 0))
        if not len(faulty):
            return np.stack(np.divmod(edges, n))
        faulty = rng.permutation(faulty)[: len(edges) // 2]
        others = np.delete(np.arange(len(edges)), faulty)
        partners = rng.choice(others, len(faulty), replace=False)
        partner_ends = rng.permuted(np.divmod(edges[partners], n), axis=0)
        new = key(np.divmod(edges[faulty], n), partner_ends)
        taken = edges.take(edges.searchsorted(new), mode="clip") == new
        # A switch that only moves the fault is let through: it escapes dead ends.
        no_worse = ~(taken | is_loop(new)).all(axis=0)
        edges[np.stack([faulty, partners])[:, no_worse]] = new[:, no_worse]
