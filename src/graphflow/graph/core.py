"""One pytree for directed, undirected, weighted, batched and padded graphs."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Shaped

from graphflow.graph import arcs as arc_lists
from graphflow.graph import interop
from graphflow.graph.arcs import Arcs, Duplicates
from graphflow.graph.pattern import Pattern, index_entries
from graphflow.graph.segments import sum_segments
from graphflow.graph.sorting import Reversal, gather
from graphflow.graph.transfer import to_device

if TYPE_CHECKING:
    import jraph
    import networkx


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A graph, or a batch of graphs, ready to be an argument of a jitted function.

    An *edge* is what you list; an *arc* is one direction of it. An undirected edge
    has two arcs and a self-loop one. Arrays over arcs (`senders`, `receivers`,
    `weights`) are sorted by receiver. Messages flow from sender to receiver.

    Make one with a `from_` method, which checks the indices that kernels then trust.

    >>> path = Graph.from_edges([0, 1], [1, 2])
    >>> path
    Graph(3 nodes, 4 arcs, undirected)
    >>> path.edges.tolist()
    [[0, 1], [1, 2]]
    """

    pattern: Pattern
    weights: Float[Array, " arcs"]
    graph_index: Int[Array, " nodes"]
    """The graph of a batch that each node is in; `num_graphs` for padding."""
    directed: bool
    batch_size: int | None
    padded: bool
    node_ids: Sequence[Hashable] | None = None
    """Names of the nodes. They stay on the host: JAX transformations drop them."""

    @classmethod
    def from_edges(
        cls,
        senders: Int[ArrayLike, " edges"] | Sequence[int],
        receivers: Int[ArrayLike, " edges"] | Sequence[int],
        num_nodes: int | None = None,
        weights: Float[ArrayLike, " edges"] | Sequence[float] | None = None,
        directed: bool = False,
        *,
        duplicates: Duplicates = "merge",
    ) -> "Graph":
        """Build a graph from the two ends of each edge. `weights` may be traced.

        An edge listed again (either way round, if undirected) counts once and must
        repeat its weight; with `duplicates="sum"` the weights add up.
        """
        return assemble(
            arc_lists.from_edges(
                senders, receivers, num_nodes, weights, directed, duplicates
            )
        )

    @classmethod
    def from_scipy(cls, a: Any, directed: bool | None = None) -> "Graph":
        """`a[i, j]` weighs the edge i -> j. Undirected if `a` is symmetric."""
        arcs, reversal = interop.read_scipy(a, directed)
        return assemble(arcs, reversal=reversal)

    @classmethod
    def from_networkx(
        cls, g: "networkx.Graph", weight: str | None = "weight"
    ) -> "Graph":
        """Nodes keep their order and names; `weight=None` ignores edge weights."""
        return assemble(interop.read_networkx(g, weight), node_ids=tuple(g))

    @classmethod
    def from_jraph(
        cls,
        g: "jraph.GraphsTuple",
        directed: bool | None = None,
        padded: bool = False,
    ) -> "Graph":
        """One scalar per edge in `g.edges` is its weight. Undirected if symmetric.

        jraph does not record whether `pad_with_graphs` was applied: say so with
        `padded=True`, or the padding counts as one more graph of a batch.
        """
        arcs, sizes = interop.read_jraph(g, directed, padded)
        return assemble(arcs, sizes if len(sizes) > 1 else None, sum(sizes))

    @classmethod
    def from_pyg(cls, d: Any, directed: bool | None = None) -> "Graph":
        """From PyTorch Geometric's `Data` or `Batch`, with its `edge_weight`."""
        arcs, reversal, sizes = interop.read_pyg(d, directed)
        return assemble(arcs, sizes, reversal=reversal)

    @property
    def num_nodes(self) -> int:
        """The number of rows that features must have, padding included."""
        return self.graph_index.shape[-1]

    @property
    def num_arcs(self) -> int:
        """The length of arrays over arcs, padding included."""
        return self.pattern.rows.shape[-1]

    @property
    def num_graphs(self) -> int:
        return self.batch_size or 1

    @property
    def senders(self) -> Int[Array, " arcs"]:
        return self.pattern.columns

    @property
    def receivers(self) -> Int[Array, " arcs"]:
        return self.pattern.rows

    @property
    def node_mask(self) -> Bool[Array, " nodes"]:
        """False for padding."""
        return self.graph_index < self.num_graphs

    @property
    def edges(self) -> Int[np.ndarray, "edges 2"]:
        """Sorted (sender, receiver) pairs: an undirected edge once, no padding."""
        arcs, ends = self._arc_of_edge(), (self.senders, self.receivers)
        return np.stack([gather(np.asarray(end), arcs) for end in ends], 1)

    @property
    def edge_weights(self) -> Float[Array, " edges"]:
        """One weight per row of `edges`."""
        return self.weights[self._arc_of_edge()]

    @property
    def num_edges(self) -> int:
        senders, receivers, *_ = self.to_arcs()
        if self.directed:
            return len(senders)
        return int(np.count_nonzero(senders <= receivers))

    def with_weights(self, weights: Float[ArrayLike, " edges"]) -> "Graph":
        """The same graph with one new weight per row of `edges`; may be traced."""
        if isinstance(self.senders, jax.core.Tracer):
            weights = jnp.asarray(weights)
        else:
            # JAX would read the caller's array later, when it may have changed.
            weights = arc_lists.checked_weights(weights, *self.edges.T).copy()
        arcs, listed = self.pattern.entries_by_column, self._lists_edge(jnp)
        row = jnp.where(listed, jnp.cumsum(listed) - 1, len(weights))
        by_column = jnp.append(weights, 0)[row]
        per_arc = jnp.zeros_like(by_column).at[arcs].set(by_column, unique_indices=True)
        if not self.directed:
            # In a symmetric pattern, column order is row order with every arc reversed.
            per_arc = jnp.where(listed, by_column, per_arc)
        # Under jit a wrong length cannot raise, and must not pass unnoticed.
        per_arc = jnp.where(listed.sum() == len(weights), per_arc, jnp.nan)
        return dataclasses.replace(self, weights=per_arc)

    def add_self_loops(self, weight: float = 1.0) -> "Graph":
        """Give a self-loop to each node that has none."""
        arcs = self.to_arcs(padding=True)
        looped = arc_lists.with_self_loops(arcs, real_offsets(self), weight)
        return with_arcs(self, looped)

    @property
    def sizes(self) -> list[int]:
        """The number of real nodes in each graph."""
        if not (self.batch_size or self.padded):
            return [self.num_nodes]
        counts = np.bincount(np.asarray(self.graph_index), minlength=self.num_graphs)
        return counts[: self.num_graphs].tolist()

    @property
    def names(self) -> Sequence[Hashable]:
        """What to call each real node: its id, or else its index."""
        return range(sum(self.sizes)) if self.node_ids is None else self.node_ids

    def check_nodes(self, x: Any, name: str = "features") -> None:
        """Raise unless `x` has one row per node."""
        if np.shape(x)[:1] != (self.num_nodes,):
            hint = ", padding included: see graph.pad_nodes" if self.padded else ""
            raise ValueError(
                f"{name} has shape {np.shape(x)}, but needs one row for each of the "
                f"graph's {self.num_nodes} nodes{hint}."
            )

    def require_undirected(self, what: str) -> None:
        if self.directed:
            raise ValueError(f"{what} needs an undirected graph; this one is directed.")

    def pad_nodes(
        self, x: Shaped[ArrayLike, "real_nodes ..."], fill: float = 0
    ) -> Shaped[Array, "nodes ..."]:
        """Append a row of `fill` for each padding node. Labels take `fill=-1`."""
        x, real = jnp.asarray(x), sum(self.sizes)
        if x.shape[:1] != (real,):
            raise ValueError(f"Expected {real} rows, one per real node: {x.shape}.")
        padding = jnp.full((self.num_nodes - real, *x.shape[1:]), fill, x.dtype)
        return jnp.concatenate([x, padding])

    def node_array(self, by_id: Mapping[Any, Any]) -> Shaped[np.ndarray, "nodes ..."]:
        """Stack values that are keyed by node id, in this graph's node order."""
        for missing in (node for node in self.names if node not in by_id):
            raise ValueError(f"No value is given for node {missing!r}.")
        return np.asarray([by_id[node] for node in self.names])

    def sum_per_graph(
        self, x: Shaped[Array, "nodes *rest"]
    ) -> Shaped[Array, "*graphs_and_rest"]:
        """Sum over real nodes. A batch gives a leading axis with one sum per graph."""
        if self.batch_size:
            return sum_segments(x, self.graph_index, self.batch_size)
        return self.zero_padding(x).sum(0)

    def zero_padding(
        self, x: Shaped[Array, "nodes *rest"]
    ) -> Shaped[Array, "nodes *rest"]:
        """Set the rows of padding nodes to zero, whatever they hold."""
        if not self.padded:
            return x
        mask = jnp.expand_dims(self.node_mask, range(1, x.ndim))
        return jnp.where(mask, x, jnp.zeros_like(x))

    def to_arcs(self, padding: bool = False) -> Arcs:
        """The arcs as NumPy arrays."""
        senders, receivers = np.asarray(self.senders), np.asarray(self.receivers)
        end = None if padding or not self.padded else self._real_arcs()
        weights = np.asarray(self.weights)[:end]
        return Arcs(
            senders[:end], receivers[:end], weights, self.num_nodes, self.directed
        )

    def to_scipy(self) -> scipy.sparse.csr_array:
        """`a[i, j]` weighs the edge i -> j. Padding nodes have empty rows."""
        offsets, receivers, arcs = map(np.asarray, self.pattern[3:])
        end, n = self._real_arcs(), self.num_nodes
        weights = gather(np.asarray(self.weights), arcs[:end])
        parts = weights, receivers[:end].copy(), np.minimum(offsets, end)
        return scipy.sparse.csr_array(parts, (n, n))

    def to_networkx(
        self, **attributes: Shaped[ArrayLike, "nodes ..."]
    ) -> "networkx.Graph":
        """The real nodes under their ids, each with its row of every attribute."""
        for name, values in attributes.items():
            self.check_nodes(values, name)
        return interop.write_networkx(self.to_arcs(), self.names, attributes)

    def to_jraph(self, nodes: Any = None) -> "jraph.GraphsTuple":
        """Every arc, with `weights` as `edges`. Padding is the last graph."""
        for leaf in jax.tree.leaves(nodes):
            self.check_nodes(leaf, "nodes")
        sizes = self.sizes + [self.num_nodes - sum(self.sizes)] * self.padded
        return interop.write_jraph(self.to_arcs(padding=True), sizes, nodes)

    def __repr__(self) -> str:
        facts = [f"{self.num_nodes} nodes", f"{self.num_arcs} arcs"]
        facts.append("directed" if self.directed else "undirected")
        facts += [f"batch of {self.batch_size}"] * bool(self.batch_size)
        return f"Graph({', '.join(facts + ['padded'] * self.padded)})"

    def _real_arcs(self) -> int:
        """How many arcs come before the padding, in either order."""
        return int(real_offsets(self)[-1])

    def _arc_of_edge(self) -> Int[np.ndarray, " edges"]:
        return np.asarray(self.pattern.entries_by_column).compress(self._lists_edge(np))

    def _lists_edge(self, xp: Any) -> Bool[Array, " arcs"]:
        """Which arcs, taken in column order, are the rows of `edges`."""
        # A symmetric pattern is its own transpose.
        receivers = xp.asarray(self.pattern.rows_by_column)
        listed = self.directed | (xp.asarray(self.receivers) <= receivers)
        if self.padded:
            listed &= xp.asarray(self.graph_index)[receivers] < self.num_graphs
        return listed


def assemble(
    arcs: Arcs,
    batch_sizes: Sequence[int] | None = None,
    real_nodes: int | None = None,
    node_ids: Sequence[Hashable] | None = None,
    reversal: Reversal | None = None,
) -> Graph:
    """The graph of arcs that the library has checked and sorted: nothing here does.

    Nodes past `real_nodes` are padding. The graph may keep the memory of `arcs`, which
    must not change afterwards. A `reversal` that is known need not be found again.
    """
    n = arcs.num_nodes
    arc_lists.require_size(len(arcs.senders), "arcs")
    real_nodes = n if real_nodes is None else real_nodes
    sizes = [real_nodes] if batch_sizes is None else batch_sizes
    graphs = np.arange(len(sizes) + 1, dtype=np.int32)
    weights, index = to_device(arcs.weights, graphs.repeat([*sizes, n - real_nodes]))
    return Graph(
        index_entries(
            arcs.receivers, arcs.senders, (n, n), not arcs.directed, reversal
        ),
        weights,
        index,
        bool(arcs.directed),
        None if batch_sizes is None else len(batch_sizes),
        real_nodes < n,
        node_ids,
    )


def with_arcs(graph: Graph, arcs: Arcs) -> Graph:
    """`assemble`, on the real nodes of `graph`. Any further nodes are padding."""
    sizes = graph.sizes
    batch_sizes = sizes if graph.batch_size else None
    return assemble(arcs, batch_sizes, sum(sizes), graph.node_ids)


def real_offsets(graph: Graph) -> Int[np.ndarray, " real_nodes+1"]:
    """Where each real node's incoming arcs start, and where the last one's end."""
    return np.asarray(graph.pattern.row_offsets)[: sum(graph.sizes) + 1]


def require_graph(graph: Any) -> Graph:
    if not isinstance(graph, Graph):
        kind = f"{type(graph).__module__.partition('.')[0]}.{type(graph).__name__}"
        raise TypeError(
            f"Expected a gf.Graph, not a {kind}. Pass a dataset's .graph, or convert "
            "with gf.Graph.from_networkx, from_scipy, from_pyg or from_jraph."
        )
    return graph


# Node ids are left out: as static data they would recompile for every new graph.
jax.tree_util.register_dataclass(
    Graph,
    data_fields=["pattern", "weights", "graph_index"],
    meta_fields=["directed", "batch_size", "padded"],
    drop_fields=["node_ids"],
)
