"""The central path in float64, with NC1 at 51 times, beside SciPy's `solve_ivp`."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.integrate
import scipy.sparse
from harness import (
    at_error,
    compare,
    features,
    peak_megabytes,
    relative_error,
    report,
    row,
    seconds,
    timings,
)

import graphflow as gf

WIDTH, LAMBDA_W, ERROR = 8, 0.005, 1e-5
SHARES = np.linspace(0, 1, 51)
GRID = {"lambda_h": np.geomspace(0.002, 0.02, 32), "seed": range(8)}


class Problem:
    def __init__(self, name: str) -> None:
        self.data = data = (
            gf.data.ssbm(1000, 2, 0.025, 0.0017)
            if name == "ssbm"
            else gf.data.load(name)
        )
        self.starts = np.stack([features(data.graph, WIDTH, k) for k in GRID["seed"]])
        a, self.y = data.graph.to_scipy(), np.eye(data.num_classes)[data.labels]
        self.p = (scipy.sparse.diags_array(1 / np.maximum(a.sum(1), 1.0)) @ a).tocsr()
        self.p_transposed, self.class_means = (
            self.p.T.tocsr(),
            (self.y / self.y.sum(0)).T,
        )

    def ours(self, rtol: float, lambda_h: Any = 0.005, seed: Any = 0) -> dict[str, Any]:
        labels, ts = self.data.labels, 10 / lambda_h * SHARES
        sol = gf.solve(
            gf.fields.CentralPath(labels, lambda_h, LAMBDA_W),
            self.data.graph,
            jax.numpy.asarray(self.starts)[seed],
            ts[-1],
            ts=ts,
            observe={"nc1": lambda h: gf.metrics.nc1(h, labels)},
            rtol=rtol,
            atol=rtol / 1000,
        )
        return {"h": sol.state, "nc1": sol.observed["nc1"]}

    def peer(
        self, rtol: float, lambda_h: float = 0.005, seed: int = 0
    ) -> dict[str, Any]:
        h0, y, ts = self.starts[seed], self.y, 10 / lambda_h * SHARES
        ridge = len(y) * LAMBDA_W * np.eye(WIDTH)

        def flow(t: float, flat: np.ndarray) -> np.ndarray:
            h = flat.reshape(h0.shape)
            g = self.p @ h
            w = np.linalg.solve(g.T @ g + ridge, g.T @ y)
            pulled = self.p_transposed @ (y - g @ w)
            return (pulled @ (w.T / len(y)) - lambda_h * h).ravel()

        options = {"t_eval": ts, "rtol": rtol, "atol": rtol / 1000}
        sol = scipy.integrate.solve_ivp(flow, (0, ts[-1]), h0.ravel(), **options)
        states = np.ascontiguousarray(sol.y.T).reshape(-1, *h0.shape)
        return {"h": states[-1], "nc1": np.array([self._nc1(h) for h in states])}

    def _nc1(self, h: np.ndarray) -> float:
        means = self.class_means @ h
        within, centred = h - means[self.data.labels], means - means.mean(0)
        between = np.linalg.pinv(centred.T @ centred, 1e-10, hermitian=True)
        return np.vdot(within.T @ within / len(h), between)


def cell(name: str) -> dict[str, Any]:
    problem = Problem(name)
    reference, first = problem.peer(1e-10), seconds(lambda: problem.ours(1e-3))
    ours, peer = (
        at_error(job, reference, ERROR) for job in (problem.ours, problem.peer)
    )
    peers = {"solve_ivp": peer}
    line = row("Sweep cell", name, ours, peers, reference=reference, target=3)
    return line | {"first ms": 1000 * first}


def grid() -> Iterator[dict[str, Any]]:
    """Per cell, and for us with compilation. The peer runs one seed of each λ_H."""
    problem, size = Problem("ssbm"), len(GRID["lambda_h"]) * len(GRID["seed"])
    cells = list(zip(GRID["lambda_h"], itertools.cycle(GRID["seed"])))
    reference = problem.peer(1e-10, *cells[0])
    rtol, peer_rtol = (
        at_error(lambda rtol, job=job: job(rtol, *cells[0]), reference, ERROR).args[0]
        for job in (problem.ours, problem.peer)
    )
    peer = lambda: [problem.peer(peer_rtol, *cell) for cell in cells]
    for lanes in "map", "vmap":
        ours = functools.partial(
            gf.sweep,
            functools.partial(problem.ours, rtol),
            GRID,
            traced=list(GRID),
            lanes=lanes,
            progress=False,
        )
        found: list[Any] = []
        first = seconds(lambda: found.append(ours()))  # noqa: B023
        error = relative_error([found[0][name][0, 0] for name in reference], reference)
        times = timings({"ours": ours, "peer": peer}, rounds=1)
        yield {
            "job": f"Sweep of {size} cells, {lanes}",
            "input": "ssbm, per cell",
            "first ms": 1000 * first / size,
            "error": error,
            "target": 10 if lanes == "map" else None,  # A CPU runs "map" by default.
            "peak MB": peak_megabytes(ours),
        } | compare(times["ours"] / size, {"solve_ivp": times["peer"] / len(cells)})


def rows() -> Iterator[dict[str, Any]]:
    with jax.enable_x64():
        yield from map(cell, ("ssbm", "cora"))
        yield from grid()


if __name__ == "__main__":
    report("Sweeps", rows())
