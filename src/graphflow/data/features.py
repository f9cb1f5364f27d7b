"""Features that a model can train on, from whatever a file holds."""

import dataclasses

import numpy as np
from jaxtyping import Float32

import graphflow as gf
from graphflow.data.dataset import Dataset
from graphflow.graph import Graph

_LARGE = 10.0
_POSITIONS = 32


def prepare_features(data: Dataset) -> Dataset:
    """What `graphflow train` does to a file. No label is read.

    A column with values beyond ±10 is scaled to mean 0 and variance 1. A graph without
    features gets each node's log-degree and 32 columns of `pagerank_encoding`.
    """
    if data.features is None:
        note = "There are no features, so degrees and PageRank positions stand in."
        features = _standardized(_structural(data.graph))
    else:
        features = data.require_features()
        if not (large := np.abs(features).max(0) > _LARGE).any():
            return data
        note = f"Feature columns scaled to mean 0 and variance 1: {large.sum():,}."
        features = np.where(large, _standardized(features), features)
    report = data.report and data.report._replace(notes=(*data.report.notes, note))
    return dataclasses.replace(data, features=features, report=report)


def _structural(graph: Graph) -> np.ndarray:
    degrees = np.bincount(graph.edges.ravel(), minlength=graph.num_nodes)
    positions = np.asarray(gf.spectral.pagerank_encoding(graph, _POSITIONS))
    return np.column_stack([np.log1p(degrees), positions])


def _standardized(x: np.ndarray) -> Float32[np.ndarray, "nodes channels"]:
    spread = x.std(0, float)
    return ((x - x.mean(0, float)) / np.where(spread > 0, spread, 1)).astype(np.float32)
