"""Steering XLA's loops on the CPU, where `lax.optimization_barrier` does nothing."""

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from graphflow.graph import Graph

# Compiler options that keep XLA from sharing each loop among a CPU's cores. On small
# arrays they can spend longer fetching each other's data than they save.
ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_SMALL_BYTES, _FEW_ARCS = 2**20, 2**16

_materialize_p = Primitive("graphflow_materialize")


def materialize(tree: PyTree[Array]) -> PyTree[Array]:
    """The identity, but computed once and stored, as is its cotangent.

    XLA repeats cheap arithmetic inside every consumer. Along an unrolled recurrence,
    each term would then read all the earlier ones.
    """
    return jax.tree.map(_materialize_p.bind, tree)


def suits_one_core(graph: Graph, x: PyTree[Array], arguments: PyTree) -> bool:
    """Whether a flow of `x` on `graph`, called with `arguments`, takes `ONE_CORE`."""
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(x))
    # Only an untransformed jit takes options. Inside one, even a constant is traced.
    leaves = materialize(0.0), *jax.tree.leaves(arguments)
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
    return size <= _SMALL_BYTES and graph.num_arcs <= _FEW_ARCS and not is_traced


def _on_cpu(x: Array) -> Array:
    from graphflow.ops.cpu import runtime  # Numba is slow to import.

    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.ffi.ffi_call(runtime.NO_OP, result, input_output_aliases={0: 0})(x)


_materialize_p.def_impl(lambda x: x)
_materialize_p.def_abstract_eval(lambda x: x)
ad.deflinear2(_materialize_p, lambda cotangent, _: [_materialize_p.bind(cotangent)])
batching.defvectorized(_materialize_p)
mlir.register_lowering(_materialize_p, lambda context, x: [x])
mlir.register_lowering(_materialize_p, mlir.lower_fun(_on_cpu, False), "cpu")
