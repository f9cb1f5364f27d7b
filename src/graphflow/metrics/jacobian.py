"""How much one node's output depends on another's input, by autodiff."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

import graphflow as gf  # Lazy: fields and solvers import this package in turn.
from graphflow import ops
from graphflow.graph import Graph
from graphflow.metrics.nodes import By, Nodes, Rows, checked_rows, node_rows
from graphflow.ops.precision import full_precision

_ENTRIES_AT_ONCE, _ENTRIES_IN_CACHE, _TARGETS_AT_ONCE = 2**25, 2**19, 16


def sensitivity(
    function: Callable[..., Any], x: Any, sources: Nodes, targets: Nodes, *args: Any
) -> Float[np.ndarray, "..."]:
    """`‖∂y[target] / ∂x[source]‖` for `y = function(x, *args)`, in the spectral norm.

    `x` and `y` are arrays, or tuples of arrays, with one row per node. Sources and
    targets are row numbers, and broadcast. The cost is one gradient for each channel
    of each different target, however many sources there are.

    >>> path = Graph.from_edges([0, 1], [1, 2])
    >>> layer = lambda x, graph: 3 * ops.propagate(graph, x)
    >>> sensitivity(layer, np.ones(3), [0, 1, 2], 0, path).tolist()
    [0.0, 3.0, 0.0]
    """
    x = jax.tree.map(ops.as_float, x, is_leaf=lambda x: isinstance(x, list))
    sources, targets = checked_rows(
        len(jax.tree.leaves(x)[0]), sources=sources, targets=targets
    )
    function, norms = gf.fields.base.as_leafy(function), np.empty(sources.size)
    channels = _channels(x) * _channels(eqx.filter_eval_shape(function, x, *args))
    groups = _grouped(targets.ravel(), max(_ENTRIES_AT_ONCE // channels, 1))
    # One shape for all calls, so that they share a compiled program.
    size = max(map(len, groups), default=1)
    room = min(max(_ENTRIES_AT_ONCE // (channels * size), 1), _TARGETS_AT_ONCE)
    for first in range(0, len(groups), room):
        taken = groups[first : first + room]
        pairs = np.resize([np.resize(group, size) for group in taken], (room, size))
        ends = sources.flat[pairs], targets.flat[pairs[:, 0]], np.asarray(len(taken))
        jacobians = np.asarray(_jacobians(function, x, args, *ends))
        for group, padded in zip(taken, jacobians, strict=False):
            blocks = padded[: len(group)].astype(np.float64)
            if not np.isfinite(blocks).all():
                raise FloatingPointError(
                    f"The Jacobian at node {targets.flat[group[0]]} is not finite."
                )
            norms[group] = np.linalg.norm(blocks, 2, axis=(1, 2))
    return norms.reshape(sources.shape)[()]


def flow_sensitivity(
    field: "gf.Field",
    graph: Graph,
    x0: Any,
    t1: float,
    sources: Nodes,
    targets: Nodes,
    *,
    by: By | None = None,
    **options: Any,
) -> Float[np.ndarray, "..."]:
    """The `sensitivity` of a field's state at `t1` to `x0`. Options go to `solve`.

    Nodes are given by id or by row. If the ids are numbers, `by` must say which.
    """
    sources, targets = node_rows(graph, by, sources=sources, targets=targets)
    try:
        arguments = field, graph, np.asarray(t1, float), options
        return sensitivity(_final_state, x0, sources, targets, *arguments)
    except FloatingPointError:
        gf.solve(field, graph, x0, t1, **options)  # Outside jit, it names the cause.
        raise


def _final_state(
    x0: Any, field: "gf.Field", graph: Graph, t1: Array, options: dict
) -> Any:
    field = gf.fields.linear.with_gradients(field)
    return gf.solve(field, graph, x0, t1, **options).state


def _grouped(targets: Rows, most: int) -> list[Rows]:
    """The positions that have the same target, `most` at a time."""
    order = np.argsort(targets, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(targets[order])) + 1)
    return [run[k : k + most] for run in runs for k in range(0, len(run), most)]


@eqx.filter_jit
def _jacobians(
    function: Callable[..., Any],
    x: Any,
    args: tuple,
    sources: Int[np.ndarray, "targets sources"],
    targets: Int[np.ndarray, " targets"],
    count: Int[np.ndarray, ""],
) -> Float[Array, "targets sources outputs inputs"]:
    """For the first `count` targets, which share one forward pass."""

    def output(x: Any) -> Float[Array, "targets outputs"]:
        y = function(x, *args)
        if len({part.shape[:1] for part in jax.tree.leaves((x, y))}) > 1:
            shapes = jax.tree.map(jnp.shape, (x, y))
            raise ValueError(f"Input and output need one row per node, not {shapes}.")
        return _rows(y, targets)

    with full_precision():
        y, pull_back = jax.vjp(output, x)

    # Channels in a batch share each operation's overhead, but each has a copy of x.
    entries, width = sum(part.size for part in jax.tree.leaves(x)), y.shape[1]
    sizes = range(2, min(width, _ENTRIES_IN_CACHE // entries) + 1)
    batch = max((size for size in sizes if width % size == 0), default=None)

    def fill(k: int, blocks: Array) -> Array:
        def gradient(channel: Array) -> Float[Array, "sources inputs"]:
            (pulled,) = pull_back(jnp.zeros_like(y).at[k, channel].set(1))
            return _rows(pulled, sources[k])

        block = jax.lax.map(gradient, jnp.arange(width), batch_size=batch)
        return blocks.at[k].set(block.swapaxes(0, 1))

    shape = *sources.shape, y.shape[1], _channels(x)
    empty = jnp.zeros(shape, jnp.result_type(*jax.tree.leaves(x)))
    return jax.lax.fori_loop(0, count, fill, empty)


def _rows(tree: Any, nodes: Int[np.ndarray, " rows"]) -> Float[Array, "rows channels"]:
    parts = (part[nodes].reshape(len(nodes), -1) for part in jax.tree.leaves(tree))
    return jnp.concatenate(list(parts), axis=1)


def _channels(tree: Any) -> int:
    return sum(math.prod(part.shape[1:]) for part in jax.tree.leaves(tree))
