"""The binary layouts of Planetoid, Platonov et al. and Shchur et al."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from graphflow.data.readers.contents import Contents
from graphflow.data.readers.limits import ReadError, read_arrays, require_bytes
from graphflow.data.readers.pickles import unpickle

PLANETOID_PARTS = "y", "allx", "ally", "tx", "ty", "graph", "test.index"
_MASKS = "train", "val", "test"
_PLANETOID_VALIDATION = 500


def read_planetoid(stem: Path) -> Contents:
    """`stem` is such as folder/ind.cora, without the part."""
    *pickles, index = (Path(f"{stem}.{part}") for part in PLANETOID_PARTS)
    y, allx, ally, tx, ty, neighbours = map(unpickle, pickles)
    try:
        test = np.loadtxt(index, int, ndmin=1)
        # Test rows come shuffled, and 15 of Citeseer's nodes have no row at all.
        nodes, rows = np.arange(len(neighbours)), np.r_[: len(ally), test]
        features = _dense(stem, scipy.sparse.csr_array((len(nodes), allx.shape[1])))
        features[rows] = _dense(stem, scipy.sparse.vstack([allx, tx]))
        one_hot, labels = np.vstack([ally, ty]), np.full(len(nodes), -1)
        labels[rows] = np.where(one_hot.any(1), one_hot.argmax(1), -1)
        ends = np.transpose([(i, j) for i in nodes for j in neighbours[i]])
    except ReadError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ReadError(stem, f"Its parts do not fit together: {error}") from error
    public = nodes[: len(y)], nodes[len(y) : len(ally)][:_PLANETOID_VALIDATION], test
    return Contents(
        stem,
        "Planetoid",
        range(len(nodes)),
        ends,
        features=features,
        labels=labels,
        masks={"public": [[np.isin(nodes, members)] for members in public]},
        citation="Sen et al. 2008; Yang et al. 2016",
    )


def read_npz(path: Path) -> Contents:
    arrays = read_arrays(path)
    try:
        return (_platonov if "edges" in arrays else _shchur)(path, arrays)
    except KeyError as error:
        raise ReadError(
            path,
            f"It has no array {error}. Expected Platonov's edges and node_labels, or "
            f"Shchur's adj_data, adj_indices and adj_indptr, but found {[*arrays]}.",
        ) from error


def geom_gcn_masks(paths: Iterable[Path]) -> list[list[np.ndarray]]:
    splits = [read_arrays(path) for path in paths]
    return [[split[f"{mask}_mask"] for split in splits] for mask in _MASKS]


def _platonov(path: Path, arrays: dict[str, np.ndarray]) -> Contents:
    labels, edges = arrays["node_labels"], arrays["edges"]
    if edges.shape[1:] != (2,):
        raise ReadError(path, f"edges must have shape (E, 2), not {edges.shape}.")
    masks = [arrays[f"{mask}_masks"] for mask in _MASKS if "train_masks" in arrays]
    return Contents(
        path,
        "Platonov",
        range(len(labels)),
        edges.T,
        directed=path.stem.lower().endswith("_directed"),
        features=arrays.get("node_features"),
        labels=labels,
        masks={"platonov": masks} if masks else {},
        citation="Platonov et al. 2023",
    )


def _shchur(path: Path, arrays: dict[str, np.ndarray]) -> Contents:
    """Also a bare matrix from `scipy.sparse.save_npz`."""
    if arrays.get("format", "csr") not in ("csr", b"csr"):
        raise ReadError(path, "Its matrix is not CSR. Save matrix.tocsr() instead.")

    def matrix(*prefixes: str) -> Any:
        for prefix in (each for each in prefixes if f"{each}indptr" in arrays):
            parts = (arrays[prefix + part] for part in ("data", "indices", "indptr"))
            try:
                a = scipy.sparse.csr_array(
                    tuple(parts), tuple(arrays[prefix + "shape"])
                )
                a.check_format()
            except (ValueError, TypeError) as error:
                raise ReadError(
                    path, f"{prefix}* is no CSR matrix: {error}."
                ) from error
            return a

    adjacency, features = (
        matrix("adj_", "adj_matrix.", ""),
        matrix("attr_", "attr_matrix."),
    )
    if adjacency is None:
        raise KeyError("adj_indptr")
    contents = Contents.from_matrix(path, "Shchur", adjacency)
    contents.features = (
        arrays.get("attr_matrix") if features is None else _dense(path, features)
    )
    contents.labels = arrays.get("labels")
    names = arrays.get("node_names", np.empty(0))
    if len(set(names.flat)) == len(contents.ids):
        contents.ids = names.tolist()
    contents.class_names = arrays.get("class_names", np.empty(0)).tolist()
    return contents


def _dense(source: Path, a: Any) -> np.ndarray:
    require_bytes(source, 4 * int(a.shape[0]) * int(a.shape[1]), "Its features take")
    return a.astype(np.float32).toarray()
