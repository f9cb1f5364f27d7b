import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from graphflow.cli.common import run

SCRIPT = Path(__file__).parents[2] / "experiments" / "solver_steps.py"


def test_quick_run_shows_order_and_blow_up(tmp_path):
    run(runpy.run_path(SCRIPT)["app"], ["--quick", "--out", str(tmp_path)])
    table = pd.read_csv(tmp_path / "results.csv", index_col="solver")
    euler, default = table.loc["Euler"], table.loc["default"]

    highest = nx.laplacian_spectrum(nx.barabasi_albert_graph(60, 2, seed=0)).max()
    np.testing.assert_allclose(euler.stable_step, 2 / highest, rtol=1e-3)
    unstable, coarse, fine = euler.error
    assert euler.step.iloc[0] > 2 / highest and unstable > 1
    np.testing.assert_allclose(coarse / fine, 2, rtol=0.05)
    assert (default.error < 10 * default.rtol).all()
    assert (tmp_path / "solver_steps.png").read_bytes().startswith(b"\x89PNG")
