"""Supervised community detection: one model, trained on many graphs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
import xarray as xr
from jaxtyping import Array, Float
from tqdm.auto import tqdm

from graphflow.checks import require_whole
from graphflow.data import Dataset
from graphflow.models import CommunityGNN
from graphflow.training.community_data import Example, examples
from graphflow.training.community_loss import permutation_loss
from graphflow.training.community_metrics import measure_examples


@dataclasses.dataclass(frozen=True)
class CommunityResult:
    model: CommunityGNN
    losses: Float[np.ndarray, " steps"] = dataclasses.field(repr=False)
    """The loss of each step's graphs, before its update and without the decay."""
    history: xr.Dataset = dataclasses.field(repr=False)
    """`measure_communities` on the training graphs, along the dimension `step`."""


def train_communities(
    model: CommunityGNN,
    datasets: Sequence[Dataset],
    *,
    epochs: int = 8,
    learning_rate: float = 0.004,
    momentum: float = 0.9,
    weight_decay: float = 0.0005,
    batch_size: int = 1,
    measure_every: int | None = None,
    progress: bool = True,
) -> CommunityResult:
    """Train a copy of `model` by SGD on `permutation_loss`, taking graphs in order.

    Args:
        datasets: One graph each, of any sizes. Nodes labelled -1 are left out of the
            loss. A graph without features gets fixed standard normal ones.
        weight_decay: L2 decay, added to every gradient before the momentum.
        batch_size: Graphs per step, whose losses are averaged.
        measure_every: Steps between measurements of all the graphs, from step 0 on.
            The trained model is always measured.
    """
    require_whole(1, epochs=epochs, batch_size=batch_size)
    if measure_every is not None:
        require_whole(1, measure_every=measure_every)
    rates = float(learning_rate), float(momentum), float(weight_decay)
    if not all(0 <= rate < math.inf for rate in rates) or momentum >= 1:
        raise ValueError(
            "learning_rate, momentum and weight_decay must be finite and at least 0, "
            f"and the momentum below 1, not {rates}."
        )
    singles = examples(model, datasets)
    batches = singles if batch_size == 1 else examples(model, datasets, batch_size)

    # Plain lists of arrays, since flattening flax's objects would slow every step.
    weights, structure = jax.tree.flatten(model)
    state, losses, history = sgd(*rates).init(weights), [], {}
    for step, batch in enumerate(tqdm(batches * epochs, disable=not progress or None)):
        if measure_every and step % measure_every == 0:
            current = jax.tree.unflatten(structure, weights)
            history[step] = measure_examples(current, singles)
        weights, state, loss = descend(structure, weights, state, batch, rates)
        losses.append(float(loss))
        if not math.isfinite(losses[-1]):
            raise FloatingPointError(
                f"The loss is {losses[-1]} at step {step}: lower the learning_rate."
            )
    trained = jax.tree.unflatten(structure, weights)
    history[len(losses)] = measure_examples(trained, singles)
    steps = xr.DataArray(list(history), dims="step")
    return CommunityResult(
        trained, np.array(losses), xr.concat(history.values(), steps)
    )


@jax.jit(static_argnames="structure")
def descend(
    structure: Any,
    weights: list[Array],
    state: optax.OptState,
    batch: Example,
    rates: tuple[float, float, float],
) -> tuple[Any, optax.OptState, Float[Array, ""]]:
    """One step on the model that `structure` makes of the `weights`."""

    def mean_loss(weights: list[Array]) -> Float[Array, ""]:
        scores = structure.unflatten(weights)(batch.graph, batch.features)
        return permutation_loss(scores, batch.labels, graph=batch.graph).mean()

    loss, gradient = jax.value_and_grad(mean_loss)(weights)
    updates, state = sgd(*rates).update(gradient, state, weights)
    return optax.apply_updates(weights, updates), state, loss


def sgd(rate: float, momentum: float, decay: float) -> optax.GradientTransformation:
    return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, momentum))
