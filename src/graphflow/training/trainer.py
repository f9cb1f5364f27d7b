"""The runs of one training: grouped, advanced in rounds, stored and scored."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from graphflow import models
from graphflow.keys import is_key
from graphflow.threads import with_jax_settings
from graphflow.training import loop
from graphflow.training.checkpoints import Folder
from graphflow.training.protocol import Protocol
from graphflow.training.results import Run


@dataclasses.dataclass
class Trainer:
    model: models.Model
    protocol: Protocol
    inputs: models.Inputs
    folder: Folder | None = None

    def rehearse(self) -> None:
        """Trace a round, which training then need not do."""
        task, metric = self._task(self.protocol.runs[0][0]), self.protocol.metric
        loop.run_round.trace(self.model, task, self.resume(0), metric)

    def train_all(
        self, workers: int, side_by_side: int, checkpoint_seconds: float, progress: bool
    ) -> list[Run]:
        count, stop = len(self.protocol.runs), threading.Event()
        groups = np.array_split(np.arange(count), math.ceil(count / side_by_side))

        @with_jax_settings
        def train_group(group: np.ndarray) -> list[Run]:
            options = len(groups[0]), checkpoint_seconds, stop, bar.update
            return self._train(group.tolist(), *options)

        total = count * self.model.epochs
        with (
            tqdm(total=total, unit="epoch", disable=not progress) as bar,
            ThreadPoolExecutor(workers) as pool,
        ):
            try:
                return [run for runs in pool.map(train_group, groups) for run in runs]
            finally:
                stop.set()  # After an error or Ctrl-C, the other runs save and end.

    def _train(
        self,
        group: list[int],
        lanes: int,
        checkpoint_seconds: float,
        stop: threading.Event,
        report_epochs: Callable[[int], object],
    ) -> list[Run]:
        # A smaller group repeats a run, rather than compile a program of its own.
        filled = np.resize(group, lanes).tolist()
        tasks = self._task([self.protocol.runs[k][0] for k in filled])
        stacked = jax.tree.map(_stack, *map(self.resume, filled))
        stored, finished = stacked.epoch.copy(), stacked.finished
        saved, shown, stacked = time.monotonic(), 0, jax.device_put(stacked)
        is_over = finished.all() or stop.is_set()
        while not is_over:
            stacked = loop.run_side_by_side(
                self.model, tasks, stacked, self.protocol.metric
            )
            epochs, finished = np.array(stacked.epoch), np.array(stacked.finished)
            done = int(epochs[: len(group)].sum())
            report_epochs(done - shown)
            shown = done
            # Read once: a stop that comes during the saves must lead to another save.
            is_over = finished.all() or stop.is_set()
            is_due = time.monotonic() - saved >= checkpoint_seconds or is_over
            for lane, k in enumerate(group):
                is_new = epochs[lane] > stored[lane]
                if self.folder and is_new and (is_due or finished[lane]):
                    self.folder.save(k, _lane(stacked, lane))
                    stored[lane] = epochs[lane]
            if is_due:
                saved = time.monotonic()
        report_epochs(len(group) * self.model.epochs - shown)
        return [self.evaluate(k, _lane(stacked, lane)) for lane, k in enumerate(group)]

    def resume(self, k: int) -> loop.Progress:
        split, seed = self.protocol.runs[k]
        key = jax.random.fold_in(jax.random.key(seed), split)
        fresh = loop.start(self.model, self.inputs, self.protocol.data.num_classes, key)
        return fresh if self.folder is None else self.folder.restore(k, fresh)

    def evaluate(self, k: int, state: loop.Progress) -> Run:
        if not state.finished:
            raise ValueError(
                f"Run {k} is unfinished. Repeat the training to resume it."
            )
        (split, seed), protocol = self.protocol.runs[k], self.protocol
        layers = jax.device_put(state.best_layers)
        choice, logits = loop.choose(
            self.model, self._task(split), layers, protocol.metric
        )
        logits = np.asarray(logits) * (np.nan if state.diverged else 1)
        labels = protocol.data.labels
        validation, test = (
            100 * float(loop.score(logits, labels, mask[split], protocol.metric))
            for mask in protocol.masks[1:]
        )
        stopping_time = None
        if isinstance(self.model, models.Continuous):
            stopping_time = float(self.model.stopping_times()[int(choice)])
        return Run(
            split,
            seed,
            bool(state.diverged),
            validation,
            test,
            int(state.best_epoch) + 1,
            int(state.epoch),
            stopping_time,
            logits,
            layers,
            np.asarray(state.history)[: int(state.epoch)],
        )

    def _task(self, split: int | list[int]) -> loop.Task:
        labels, masks = self.protocol.data.labels, self.protocol.masks
        return loop.Task.of(self.inputs, labels, masks, split)


def _stack(*leaves: jax.Array) -> Any:
    """On the host, where no shape needs compiling."""
    return jnp.stack(leaves) if is_key(leaves[0]) else np.stack(leaves)


def _lane(stacked: loop.Progress, lane: int) -> loop.Progress:
    """A copy: the next round may overwrite the stack."""
    own = lambda x: x[lane] if is_key(x) else np.array(np.asarray(x)[lane])
    return jax.tree.map(own, stacked)
