"""The graphs on which the two questions about condition C are asked."""

import dataclasses

import numpy as np

import graphflow as gf

# Mean degree 10, and far from exact recovery, so that a classifier has room to gain.
NEIGHBOURS = {"ssbm": (7, 3), "ssbm-heterophilic": (2, 8)}
NAMES = (*NEIGHBOURS, "cora", "citeseer", "chameleon-filtered", "wisconsin")


def load(name: str, count: int, nodes: int) -> tuple[gf.data.Dataset, gf.data.Splits]:
    """A dataset and its first `count` splits. An SSBM has this many `nodes`."""
    if name not in NEIGHBOURS:
        data = gf.data.load(name)
        published = data.splits.get("geom-gcn") or data.splits["platonov"]
        if count > len(published.train):
            raise ValueError(f"{name} has {len(published.train)} splits, not {count}.")
        masks = (mask[:count] & (data.labels >= 0) for mask in published)
        return data, gf.data.Splits(*masks)
    data = gf.data.ssbm(nodes, 2, *(2 * k / nodes for k in NEIGHBOURS[name]))
    # The class means are 1.5 deviations apart.
    features = np.random.default_rng(1).normal(size=(nodes, 16)).astype(np.float32)
    features[:, 0] += 1.5 * data.labels - 0.75
    data = dataclasses.replace(data, features=features)
    return data, gf.data.random_splits(data, count, 0, nodes // 8, nodes // 2)
