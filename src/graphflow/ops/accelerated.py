"""A JAX function with a faster stand-in, which runs on a CPU."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from graphflow.ops.rules import KERNEL_DTYPES
from graphflow.ops.varying import Varying, result_type

Function = Callable[..., list[Array]]


def accelerated(portable: Function, on_cpu: Function) -> Function:
    """`portable`, computed by `on_cpu` on a CPU unless it is differentiated or mapped.

    Both take arrays by position and hashable settings by keyword. `on_cpu` gets no
    empty array, and only int32 and the kernels' floats.
    """
    return accelerated_primitive(portable, on_cpu).bind


def accelerated_primitive(portable: Function, on_cpu: Function) -> Primitive:
    """The primitive behind `accelerated`, for giving it rules of its own."""

    def shapes(*operands: Any, **settings: Any) -> list[Any]:
        results = jax.eval_shape(lambda *xs: portable(*xs, **settings), *operands)
        return [result_type(x.shape, x.dtype, operands) for x in results]

    def jvp(primals: Any, tangents: Any, **settings: Any) -> Any:
        def of_moving(moved: dict[int, Array]) -> list[Array]:
            operands = (moved.get(k, x) for k, x in enumerate(primals))
            return portable(*operands, **settings)

        moving = {k: t for k, t in enumerate(tangents) if not isinstance(t, ad.Zero)}
        return jax.jvp(of_moving, [{k: primals[k] for k in moving}], [moving])

    def batch(operands: Any, axes: Any, **settings: Any) -> Any:
        results = jax.vmap(lambda *xs: portable(*xs, **settings), axes)(*operands)
        return results, [0] * len(results)

    def cpu(*operands: Array, **settings: Any) -> list[Array]:
        fit = (x.size and x.dtype.name in ("int32", *KERNEL_DTYPES) for x in operands)
        return (on_cpu if all(fit) else portable)(*operands, **settings)

    primitive = Varying(f"graphflow{portable.__name__}")
    primitive.multiple_results = True
    primitive.def_impl(portable)
    primitive.def_abstract_eval(shapes)
    ad.primitive_jvps[primitive] = jvp
    batching.primitive_batchers[primitive] = batch
    mlir.register_lowering(primitive, mlir.lower_fun(portable))
    mlir.register_lowering(primitive, mlir.lower_fun(cpu), "cpu")
    return primitive
