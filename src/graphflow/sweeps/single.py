"""One named field on one dataset's own features."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from graphflow import metrics
from graphflow.checks import require_positive, require_whole, seeded
from graphflow.data import Dataset
from graphflow.fields.base import features_of
from graphflow.solvers import Solution, solve
from graphflow.sweeps.depth import FIELDS, require_field, state_with
from graphflow.sweeps.verified import ATOL_PER_RTOL, LOOSENING

_RANDOM_CHANNELS = 8


class Flow(NamedTuple):
    solution: Solution
    check: Solution
    """The same solve at a looser tolerance."""
    features: Float[np.ndarray, "nodes channels"]
    """At the end."""

    def table(self) -> pd.DataFrame:
        """Each metric over time, and as NAME_error how far the looser solve is off."""
        columns = {"t": np.asarray(self.solution.ts)}
        for name, values in jax.device_get(self.solution.observed).items():
            error = np.abs(values - np.asarray(self.check.observed[name]))
            columns |= {name: values, f"{name}_error": error}
        return pd.DataFrame(columns)


def flow(
    data: Dataset,
    field: str = "heat",
    time: float = 10.0,
    samples: int = 41,
    rtol: float = 1e-6,
    seed: int = 0,
) -> Flow:
    """Follow one of `FIELDS` in float64, with its energy and, given classes, its NC1.

    It starts from the features or, if there are none, from 8 columns that are uniform
    in ±1. Velocities start at zero, and positions at random points of a square.
    """
    require_field(field)
    require_positive(time=time)
    require_whole(2, samples=samples)
    if field == "central-path" and data.num_classes < 2:
        raise ValueError("The field central-path needs labels of two classes or more.")
    graph, rng, vector_field = data.graph, seeded(seed), FIELDS[field](data.labels)
    if data.features is None:
        x = rng.uniform(-1, 1, (graph.num_nodes, _RANDOM_CHANNELS))
    else:
        x = data.require_features().astype(float)
    x0 = state_with(vector_field, x, rng)
    features = lambda state: features_of(vector_field, state)
    observe = {
        "energy": lambda state: metrics.dirichlet_energy(graph, features(state)),
        "rayleigh": lambda state: metrics.rayleigh_quotient(graph, features(state)),
    }
    if data.num_classes > 1:
        observe["nc1"] = lambda state: metrics.nc1(features(state), data.labels)
    ts = np.linspace(0, time, samples)
    run = functools.partial(
        solve, vector_field, graph, x0, time, ts=ts, observe=observe
    )
    with jax.enable_x64():
        tight, loose = (
            run(rtol=tolerance, atol=ATOL_PER_RTOL * tolerance)
            for tolerance in (rtol, LOOSENING * rtol)
        )
    return Flow(tight, loose, np.asarray(features(tight.state)))
