"""A small dataset that a classifier can learn, better with the graph than without."""

import dataclasses

import numpy as np

import graphflow as gf


def toy(classes=3, nodes=90, channels=40):
    data, rng = gf.data.ssbm(nodes, classes, 0.25, 0.01), np.random.default_rng(0)
    own = np.arange(channels) % classes == data.labels[:, None]
    features = (rng.random((nodes, channels)) < np.where(own, 0.25, 0.05)).astype(
        "float32"
    )
    part = np.stack([rng.permutation(nodes) % 3 for _ in range(2)])
    splits = {"thirds": gf.data.Splits(part == 0, part == 1, part == 2)}
    return dataclasses.replace(data, features=features, splits=splits, name="toy")
