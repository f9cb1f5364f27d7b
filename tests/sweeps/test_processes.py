import contextlib
import json
import os
import pickle
import runpy
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import graphflow as gf

SCRIPT = Path(__file__).with_name("swept.py")
SWEPT = runpy.run_path(str(SCRIPT))

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEPT_LOG", str(tmp_path / "log"))
    return tmp_path / "log"


def assert_resumes(out, log):
    missing = np.flatnonzero(~gf.sweeps.load(out).ok.values).tolist()
    log.write_text("")
    results = gf.sweep(SWEPT["square"], SWEPT["CELLS"], out)
    assert list(map(int, log.read_text().split())) == missing
    assert results.y.values.tolist() == [k * k for k in range(40)]
    assert results.identical(gf.sweep(SWEPT["square"], SWEPT["CELLS"]))


def test_kills_at_any_moment_lose_no_stored_cell(tmp_path, log):
    out = tmp_path / "out"
    subprocess.run([sys.executable, SCRIPT, "kill_repeatedly", out], check=True)
    stored = []
    for line in log.read_text().splitlines():
        if line.startswith("stored"):
            now = json.loads(line.removeprefix("stored"))
            assert set(stored) <= set(now)
            stored = now
        else:
            assert int(line) not in stored
    assert_resumes(out, log)


def test_two_hosts_share_sweeps_and_survive_a_kill(tmp_path, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    out, command = tmp_path / "out", [sys.executable, SCRIPT, "host", tmp_path, port]
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(subprocess.Popen([*command, r])) for r in "01"]
        for host in hosts:
            stack.callback(host.kill)
        assert hosts[1].wait(timeout=300) == -signal.SIGKILL
        while len(list(out.glob("cells/*.npz"))) < 39 and hosts[0].poll() is None:
            time.sleep(0.1)
    # The survivor did all but the cell in which the other died.
    assert gf.sweeps.load(out).ok.sum() == 39
    assert_resumes(out, log)

    first, second = (
        pickle.loads((tmp_path / f"{r}.pickle").read_bytes()) for r in "01"
    )
    assert all(first[name].identical(second[name]) for name in first)
    assert len(np.unique(first["places"].device)) == 5
    alone = gf.sweep(SWEPT["heat"], SWEPT["TIMES"], traced="t1")
    decay = np.exp(-2 * alone.t1.values)
    for name, exact in ("x", (1 + decay) / 2), ("slope", (1 - decay) / 2):
        np.testing.assert_allclose(first["heat"][name], alone[name], rtol=1e-5)
        np.testing.assert_allclose(alone[name], exact, rtol=1e-3)
