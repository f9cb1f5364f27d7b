"""Recovery and neural collapse in a community detector, graph by graph."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, Int

from graphflow import metrics, ops
from graphflow.data import Dataset
from graphflow.metrics.labels import UNLABELLED
from graphflow.models import CommunityGNN
from graphflow.training.community_data import Example, examples
from graphflow.training.community_loss import permutation_loss

FEATURES = ["H", "PH"]
STAGES = ["convolution", "relu", *FEATURES]


def measure_communities(model: CommunityGNN, datasets: Sequence[Dataset]) -> xr.Dataset:
    """Each graph's loss and overlap, and the collapse of the last block's features.

    `nc1` to `nc4`, `nc1_ratio`, `trace_within` and `trace_between` have the dimension
    `features`: H and its neighbour mean PH. NC3 and NC4 pair them with the readout's
    W₁ and W₂ (both with W₂ in F′), after matching each graph's classes to its columns.
    """
    return measure_examples(model, examples(model, datasets))


def measure_layers(model: CommunityGNN, datasets: Sequence[Dataset]) -> xr.Dataset:
    """`measure_communities` at every `layer`, of which 0 is the input block.

    `features` also has what precedes H: the block's "convolution" and "relu". NC3 and
    NC4 hold every layer against the one readout.
    """
    found = measure_examples(model, examples(model, datasets), every_layer=True)
    return found.assign_coords(layer=np.arange(found.sizes["layer"]))


def measure_examples(
    model: CommunityGNN, singles: Sequence[Example], every_layer: bool = False
) -> xr.Dataset:
    def measure(example: Example) -> dict[str, Any]:
        outputs = _forward(model, example, every_layer)
        return jax.device_get(_measure(*outputs, example.labels))

    found = jax.tree.map(lambda *xs: np.stack(xs), *map(measure, singles))
    names = STAGES if every_layer else FEATURES
    table = xr.Dataset(coords={"graph": np.arange(len(singles)), "features": names})
    for name, values in found.items():
        if values.ndim == 1:
            table[name] = "graph", values
        else:
            values = values.reshape(len(singles), -1, len(names))
            table[name] = ("graph", "layer", "features"), values
    return table if every_layer else table.squeeze("layer")


@jax.jit(static_argnames="every_layer")
def _forward(
    model: CommunityGNN, example: Example, every_layer: bool
) -> tuple[Array, Array, Array]:
    """The scores, the features to measure, and the classifier of each."""
    graph, x, _ = example
    parts = model.stages(graph, x) if every_layer else (model.embed(graph, x)[None],)
    walk = ops.normalized_weights(graph, dtype=x.dtype)
    means = jax.vmap(lambda h: ops.propagate(graph, h, walk))(parts[-1])
    features = jnp.stack([*parts, means], 1)
    readout, width = model.readout[...], features.shape[-1]
    classifiers = jnp.stack([readout[:width]] * len(parts) + [readout[-width:]])
    return (
        model.score(graph, parts[-1][-1]),
        jax.lax.collapse(features, 0, 2),
        jnp.tile(classifiers, (len(features), 1, 1)),
    )


# Apart from `_forward`, so that families and edge counts share this slow compilation.
@jax.jit
def _measure(
    scores: Float[Array, "nodes classes"],
    features: Float[Array, "count nodes width"],
    classifiers: Float[Array, "count width classes"],
    labels: Int[Array, " nodes"],
) -> dict[str, Array]:
    count: Any = {"num_classes": scores.shape[1]}
    columns = metrics.match_classes(scores, labels, **count)
    aligned = jnp.where(labels == UNLABELLED, UNLABELLED, columns[labels])

    def collapse(pair: tuple[Array, Array]) -> dict[str, Array]:
        h, w = pair
        within, between = metrics.class_variances(h, aligned, **count)
        return {
            "nc1": metrics.nc1(h, aligned, **count),
            "nc1_ratio": metrics.nc1_ratio(h, aligned, **count),
            "nc2": metrics.nc2(h, aligned, **count),
            "nc3": metrics.nc3(h, aligned, w),
            "nc4": metrics.nc4(h, aligned, w),
            "trace_within": within,
            "trace_between": between,
        }

    return jax.lax.map(collapse, (features, classifiers)) | {
        "loss": permutation_loss(scores, labels),
        "overlap": metrics.overlap(scores, labels, **count),
    }
