"""Many labelled graphs, padded to one size so that they share a compiled program."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from graphflow import ops
from graphflow.data import Dataset
from graphflow.graph import Graph, batch, pad
from graphflow.metrics.labels import UNLABELLED, checked_labels
from graphflow.models import CommunityGNN
from graphflow.ops.normalization import require_nonnegative
from graphflow.spectral import random_encoding

# Edge counts are rounded up to this many bits, so that similar sets get one size.
_SIZE_BITS = 6


class Example(NamedTuple):
    graph: Graph
    features: Float[Array, "nodes channels"]
    labels: Int[Array, " nodes"]


def examples(
    model: CommunityGNN, datasets: Sequence[Dataset], batch_size: int = 1
) -> list[Example]:
    """The datasets in order, `batch_size` to an example."""
    if not len(datasets):
        raise ValueError("There are no datasets: give at least one labelled graph.")
    checked = []
    for k, data in enumerate(datasets):
        try:
            checked.append(_checked(model, data))
        except ValueError as error:
            raise ValueError(f"Dataset {k}: {error}") from None
    joined = [
        _join(checked[k : k + batch_size]) for k in range(0, len(checked), batch_size)
    ]
    nodes = max(example.graph.num_nodes for example in joined) + 1
    edges = max(example.graph.num_edges for example in joined)
    edges += -edges % 2 ** max(edges.bit_length() - _SIZE_BITS, 0)
    return [_padded(example, nodes, edges) for example in joined]


def _checked(model: CommunityGNN, data: Dataset) -> Example:
    graph, features = data.graph, data.features
    if graph.padded or graph.batch_size:
        raise ValueError("its graph is padded or batched; give each graph as it is.")
    require_nonnegative(graph)
    labels, _ = checked_labels(data.labels, model.classes)
    if (np.asarray(labels) == UNLABELLED).all():
        raise ValueError("no node has a label.")
    if features is None:
        # Were the seed a position in the list, test graphs would repeat the training
        # graphs' features, which give the labels away if nodes are sorted by class.
        seed = zlib.crc32(np.asarray(graph.senders).data)
        return Example(graph, random_encoding(graph, model.channels, seed), labels)
    model.check_features(graph, features)
    return Example(graph, ops.as_float(data.require_features()), labels)


def _join(group: list[Example]) -> Example:
    if len(group) == 1:
        return group[0]
    graphs, *arrays = zip(*group, strict=True)
    return Example(batch(graphs), *jax.device_put([np.concatenate(a) for a in arrays]))


def _padded(example: Example, nodes: int, edges: int) -> Example:
    graph, more = pad(example.graph, nodes, edges), nodes - example.graph.num_nodes
    # In NumPy, since JAX would compile for every size of graph.
    features = np.pad(example.features, [(0, more), (0, 0)])
    labels = np.pad(example.labels, (0, more), constant_values=UNLABELLED)
    return Example(graph, *jax.device_put((features, labels)))
