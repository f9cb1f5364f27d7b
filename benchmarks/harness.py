"""Timing graphflow beside its peers in one run, at equal error."""

import importlib.metadata
import os
import platform
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import graphflow as gf

ROUNDS = 3
SECONDS_PER_ROUND = 0.25
TOLERANCES = [10 ** (-k / 2) for k in range(4, 17)]

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


def seconds(job: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - start


def timings(
    jobs: Mapping[str, Callable[[], Any]], rounds: int = ROUNDS
) -> dict[str, float]:
    """Milliseconds for each job: the median call of its best round.

    The jobs take turns, so that all see the same machine.
    """
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(0.05)  # Lets the other library's threads stop spinning.
            calls: list[float] = []
            while sum(calls) < SECONDS_PER_ROUND:
                calls.append(seconds(job))
            best[name] = min(best[name], 1000 * float(np.median(calls)))
    return best


def compare(ours: float, peers: Mapping[str, float]) -> dict[str, Any]:
    peer = min(peers, key=peers.__getitem__)
    slower = ", ".join(f"{name} {ms:.3g}" for name, ms in peers.items() if name != peer)
    return {
        "graphflow ms": ours,
        "peer ms": peers[peer],
        "ratio": peers[peer] / ours,
        "peer": peer,
        "slower peers": slower,
    }


def race(
    jobs: Mapping[str, Callable[[], Any]], units: int = 1, rounds: int = ROUNDS
) -> dict[str, Any]:
    """The job "graphflow" against the fastest other, per unit of work."""
    times = {name: ms / units for name, ms in timings(jobs, rounds).items()}
    return compare(times.pop("graphflow"), times)


def process(cache: Path, *arguments: str | Path) -> tuple[float, str]:
    """The wall time and output of a Python process that compiles into `cache`."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    began = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, *arguments], env=environment, text=True
    )
    return time.perf_counter() - began, output


def relative_error(actual: Any, expected: Any) -> float:
    """The worst relative error in norm, over matching arrays."""
    pairs = zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True)
    arrays = ((np.asarray(a, float), np.asarray(e, float)) for a, e in pairs)
    return max(float(np.linalg.norm(a - e) / np.linalg.norm(e)) for a, e in arrays)


def at_error(
    job: Callable[[float], Any], reference: Any, target: float
) -> Callable[[], Any]:
    """The job at the loosest tolerance that is within `target` of the reference."""
    for tolerance in TOLERANCES:
        if relative_error(job(tolerance), reference) <= target:
            return lambda: job(tolerance)
    raise RuntimeError(f"{job} reaches an error of {target} at no tolerance.")


def load_graph(name: str) -> gf.Graph:
    """A named dataset's graph, or "170k": 170,000 nodes with skewed degrees."""
    if name != "170k":
        return gf.data.load(name).graph
    rng, nodes, edges = np.random.default_rng(0), 170_000, 1_300_000
    popular = rng.permutation(nodes)[(nodes * rng.random(edges) ** 2).astype(int)]
    return gf.Graph.from_edges(rng.integers(nodes, size=edges), popular, nodes)


def report(title: str, rows: Iterable[dict[str, Any]]) -> None:
    table = pd.DataFrame(list(rows)).to_string(
        index=False, float_format="{:.3g}".format
    )
    print(f"\n{title}\n{table}", flush=True)


def describe_machine(*packages: str) -> None:
    versions = (f"{name} {importlib.metadata.version(name)}" for name in packages)
    print(f"{platform.machine()}, {os.cpu_count()} cores;", ", ".join(versions))
