"""Sweeps that run in processes of their own. SWEPT_LOG names a file for their calls."""

import os
import pickle
import random
import signal
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp

import graphflow as gf

TIMES = {"t1": [0.25 * k for k in range(1, 12)]}
CELLS = {"k": range(40)}


def heat(t1):
    pair = gf.Graph.from_edges([0], [1])
    first = lambda x0: gf.solve(gf.fields.Heat(), pair, x0, t1).state[0]
    value, slope = jax.value_and_grad(first)(jnp.array([1.0, 0.0]))
    return {"x": value, "slope": slope[1]}


def log(text):
    with open(os.environ["SWEPT_LOG"], "a") as file:
        file.write(f"{text}\n")


def await_log(word, count):
    while Path(os.environ["SWEPT_LOG"]).read_text().count(word) < count:
        time.sleep(0.002)


def square(k):
    log(k)
    if jax.process_count() > 1 and k >= 10:
        if jax.process_index() == 1:
            log("dying")
            os.kill(os.getpid(), signal.SIGKILL)
        await_log("dying", 1)
    return {"y": k * k}


def place(k):
    """Ends only once five cells run at the same time."""
    log("placed")
    await_log("placed", 5)
    return {"device": jnp.zeros(()).device.id}


def host(folder, port, rank):
    """One of two processes with two and three devices. The second dies at the end."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 + int(rank))
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        2,
        int(rank),
        coordinator_bind_address=f"127.0.0.1:{port}",
    )
    found = {
        "heat": gf.sweep(heat, TIMES, traced="t1", chunk=4, lanes="vmap"),
        "places": gf.sweep(place, {"k": range(5)}),
    }
    Path(folder, f"{rank}.pickle").write_bytes(pickle.dumps(found))
    gf.sweep(square, CELLS, Path(folder, "out"), workers=1)


def kill_repeatedly(folder):
    """Each child is forked before JAX has threads, and killed soon after it starts."""
    sweep, rng, calls = gf.sweep, random.Random(0), Path(os.environ["SWEPT_LOG"])
    for _ in range(8):
        stored = (
            gf.sweeps.load(folder).ok if Path(folder, "sweep.json").exists() else []
        )
        log(f"stored {[k for k, ok in enumerate(stored) if ok]}")
        if sum(stored) == len(CELLS["k"]):
            return
        lines = calls.read_text().count("\n")
        if not (child := os.fork()):
            try:
                sweep(square, CELLS, folder, progress=False)
            finally:
                log(-1)
                os._exit(0)
        await_log("\n", lines + 2)
        time.sleep(rng.uniform(0, 0.01))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
