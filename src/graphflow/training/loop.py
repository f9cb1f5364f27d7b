"""The compiled epoch loop. One program serves all splits, seeds and float settings."""

import functools
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from graphflow import metrics
from graphflow.data import Splits
from graphflow.models import Inputs, Model

# Between rounds come progress, checkpoints and `Model.refresh`.
EPOCHS_PER_ROUND = 25

# For a GPU, XLA would compile and tune matrix products of its own, which is slow.
# cuBLAS has them ready. Other devices ignore these options.
_untuned_jit = functools.partial(
    jax.jit,
    compiler_options={"xla_gpu_enable_triton_gemm": False, "xla_gpu_autotune_level": 0},
)

Metric = Literal["accuracy", "roc_auc"]


class Task(NamedTuple):
    """What training may see. The test nodes' labels are not in it."""

    inputs: Inputs
    labels: Int[Array, " nodes"]
    train: Bool[Array, " nodes"]
    validation: Bool[Array, " nodes"]

    @classmethod
    def of(
        cls, inputs: Inputs, labels: np.ndarray, masks: Splits, split: int | list[int]
    ) -> "Task":
        """Several splits are stacked."""
        train, validation = masks.train[split], masks.validation[split]
        seen = np.where(train | validation, labels, -1)
        return cls(inputs, *map(jnp.asarray, (seen, train, validation)))


class Progress(NamedTuple):
    """All that a run needs to go on from where it is."""

    layers: nnx.Dict
    optimizer: optax.OptState
    averaged: nnx.State
    key: Array
    epoch: Int[Array, ""]
    history: Float[Array, "epochs 3"]
    """Training loss, validation score and validation loss; NaN for epochs not run."""
    best_layers: nnx.Dict
    best_epoch: Int[Array, ""]
    diverged: Bool[Array, ""]
    finished: Bool[Array, ""]


@functools.partial(jax.jit, static_argnames="classes")
def start(model: Model, inputs: Inputs, classes: int, key: PRNGKeyArray) -> Progress:
    build_key, key = jax.random.split(key)
    layers = model.build(inputs, classes, nnx.Rngs(build_key))
    parameters = nnx.state(nnx.clone(layers), nnx.Param)
    optimizer = _optimizer(model).init(parameters)
    history = jnp.full((model.epochs, 3), jnp.nan, jnp.float32)
    zero, no = jnp.int32(0), jnp.bool(False)
    key_data = jax.random.key_data(key)
    return Progress(
        layers,
        optimizer,
        parameters,
        key_data,
        zero,
        history,
        nnx.clone(layers),
        zero,
        no,
        no,
    )


@functools.partial(jax.jit, static_argnames="metric", donate_argnames="progress")
def run_round(model: Model, task: Task, progress: Progress, metric: Metric) -> Progress:
    layers = nnx.clone(progress.layers)
    model.refresh(layers, task.inputs)
    stop = progress.epoch + EPOCHS_PER_ROUND
    return jax.lax.while_loop(
        lambda progress: ~progress.finished & (progress.epoch < stop),
        functools.partial(_epoch, model, task, metric=metric),
        progress._replace(layers=layers),
    )


@functools.partial(_untuned_jit, static_argnames="metric", donate_argnames="progress")
def run_side_by_side(
    model: Model, tasks: Task, progress: Progress, metric: Metric
) -> Progress:
    """A round of several runs, stacked along a first axis. They share their inputs."""
    lane = lambda own, state: run_round(model, Task(tasks.inputs, *own), state, metric)
    if len(progress.epoch) > 1:
        return jax.vmap(lane)(tasks[1:], progress)
    # Under vmap, loops would copy their state and the CPU would lose some kernels.
    only = jax.tree.map(lambda x: x[0], (tasks[1:], progress))
    return jax.tree.map(lambda x: x[None], lane(*only))


@functools.partial(_untuned_jit, static_argnames="metric")
def choose(
    model: Model, task: Task, layers: nnx.Dict, metric: Metric
) -> tuple[Array, Array]:
    """The index and logits of the candidate that does best on the validation nodes."""
    candidates = model.candidates(layers, task.inputs)
    scores = jax.lax.map(
        lambda x: score(x, task.labels, task.validation, metric), candidates
    )
    best = jnp.nan_to_num(scores, nan=-1).argmax()
    return best, candidates[best]


@functools.partial(jax.jit, static_argnames="metric")
def score(
    logits: Array, labels: Array, mask: Array, metric: Metric
) -> Float[Array, ""]:
    if metric == "accuracy":
        return metrics.accuracy(logits, labels, mask)
    return metrics.roc_auc(logits[:, 1] - logits[:, 0], labels, mask)


def _epoch(model: Model, task: Task, progress: Progress, metric: Metric) -> Progress:
    structure, parameters, *fixed = nnx.split(progress.layers, nnx.Param, ...)
    key = jax.random.fold_in(jax.random.wrap_key_data(progress.key), progress.epoch)

    def training_loss(parameters: Any) -> Array:
        logits = model.logits(
            nnx.merge(structure, parameters, *fixed), task.inputs, key
        )
        return cross_entropy(logits, task.labels, task.train)

    loss, gradient = jax.value_and_grad(training_loss)(parameters)
    updates, optimizer = _optimizer(model).update(
        gradient, progress.optimizer, parameters
    )
    parameters = optax.apply_updates(parameters, updates)
    averaged = optax.incremental_update(
        parameters, progress.averaged, 1 - model.averaging
    )
    layers, scored = (nnx.merge(structure, p, *fixed) for p in (parameters, averaged))

    logits = model.logits(scored, task.inputs)
    value = score(logits, task.labels, task.validation, metric)
    validation_loss = cross_entropy(logits, task.labels, task.validation)
    record = jnp.stack([loss, value, validation_loss]).astype(jnp.float32)
    history = progress.history.at[progress.epoch].set(record)
    # Small validation sets often tie, and then the lower loss wins.
    best, first = history[progress.best_epoch], progress.epoch == 0
    better = (
        first | (record[1] > best[1]) | ((record[1] == best[1]) & (record[2] < best[2]))
    )
    best_layers = jax.tree.map(
        functools.partial(jnp.where, better), scored, progress.best_layers
    )
    best_epoch = jnp.where(better, progress.epoch, progress.best_epoch)

    epoch, diverged = progress.epoch + 1, ~jnp.isfinite(record).all()
    finished = (
        diverged | (epoch >= model.epochs) | (epoch - best_epoch > model.patience)
    )
    return Progress(
        layers,
        optimizer,
        averaged,
        progress.key,
        epoch,
        history,
        best_layers,
        best_epoch,
        diverged,
        finished,
    )


def cross_entropy(logits: Array, labels: Array, mask: Array) -> Float[Array, ""]:
    targets = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    return optax.softmax_cross_entropy(logits, targets).mean(where=mask)


def _optimizer(model: Model) -> optax.GradientTransformation:
    return optax.chain(
        optax.add_decayed_weights(model.weight_decay),
        optax.scale_by_adam() if model.optimizer == "adam" else optax.scale_by_adamax(),
        optax.scale(-model.learning_rate),
    )
