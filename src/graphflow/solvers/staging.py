"""Functions as pytrees, so that what they capture is an argument and not a constant.

People write `observe={"nc1": lambda x: nc1(x, labels)}` afresh for each solve. Keyed
on the function, every solve would compile again, and a reused function would go on
seeing the labels that it first saw. So functions are keyed on what they compute.
"""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal


@dataclasses.dataclass(frozen=True)
class _Program:
    fingerprint: Hashable
    outputs: Any
    jaxpr: Jaxpr = dataclasses.field(compare=False)


class Staged(eqx.Module):
    """A function of one pytree, traced for arguments that are `like` one."""

    program: _Program = eqx.field(static=True)
    captured: list[Any]

    def __init__(self, function: Callable[[Any], Any], like: Any) -> None:
        # A new function each time, or JAX would remember what the old one captured.
        closed, shapes = jax.make_jaxpr(lambda x: function(x), return_shape=True)(like)
        self.program = _Program(
            _fingerprint(closed.jaxpr), jax.tree.structure(shapes), closed.jaxpr
        )
        self.captured = [jax.numpy.asarray(value) for value in closed.consts]

    def __call__(self, x: Any) -> Any:
        values = jax.core.eval_jaxpr(
            self.program.jaxpr, self.captured, *jax.tree.leaves(x)
        )
        return self.program.outputs.unflatten(values)


def _fingerprint(jaxpr: Jaxpr, in_rule: bool = False) -> Hashable:
    """Equal for two jaxprs only if they compute the same thing."""
    numbers: dict[Any, int] = {}

    def name(variable: Any) -> Hashable:
        if isinstance(variable, Literal):
            return variable.aval, np.asarray(variable.val).tobytes()
        return variable.aval, numbers.setdefault(variable, len(numbers))

    def names(variables: Any) -> Hashable:
        return tuple(map(name, variables))

    inputs = names([*jaxpr.constvars, *jaxpr.invars])
    equations = tuple(
        (
            eqn.primitive,
            names(eqn.invars),
            names(eqn.outvars),
            _parameters(eqn, in_rule),
        )
        for eqn in jaxpr.eqns
    )
    return inputs, equations, names(jaxpr.outvars)


def _parameters(eqn: Any, in_rule: bool) -> Hashable:
    def describe(value: Any) -> Hashable:
        if isinstance(value, tuple):
            return tuple(map(describe, value))
        # JAX caches the jaxpr of a jitted function, so its identity says enough.
        is_inline = eqn.primitive.name != "jit" and isinstance(
            value, ClosedJaxpr | Jaxpr
        )
        if is_inline and not getattr(value, "consts", None):
            return _fingerprint(getattr(value, "jaxpr", value), in_rule)
        return value

    parameters = {key: describe(value) for key, value in eqn.params.items()}
    if rule := eqn.params.get("jvp_jaxpr_fun"):  # It is a new object at each trace.
        source = rule.debug_info.func_src_info
        parameters["jvp_jaxpr_fun"] = source if in_rule else _derivative(eqn)
    return tuple(parameters.items())


def _derivative(eqn: Any) -> Hashable:
    """What a custom rule computes. It calls its own function, so one level must do."""
    rule, inputs = eqn.params["jvp_jaxpr_fun"], eqn.invars[eqn.params["num_consts"] :]
    try:
        jaxpr, captured, _ = rule.call_wrapped(*(False for _ in inputs))
        constants = tuple(np.asarray(x).tobytes() for x in captured)
    except Exception:  # The rule may hold a tracer, or refuse and never be needed.
        return rule
    return _fingerprint(jaxpr, in_rule=True), constants
