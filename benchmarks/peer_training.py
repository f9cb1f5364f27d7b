"""Training a peer by graphflow's rules. As a script, it runs a job from training.py.

Nothing here imports JAX, so that the peer's process does not pay for it.
"""

import contextlib
import copy
import json
import math
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from peer_base import Peer, Problem
from peer_models import PEERS
from torch import Tensor

# As XLA does. Weight decay drives unused weights into the slow subnormal range.
torch.set_flush_denormal(True)


class Trainer:
    def __init__(
        self, peer: Peer, train: Tensor, validation: Tensor, refresh_every: int
    ) -> None:
        self.peer, self.refresh_every, self.epochs_run = peer, refresh_every, 0
        self.train, self.validation = (
            train.argwhere()[:, 0],
            validation.argwhere()[:, 0],
        )
        model = peer.model
        options = {"lr": model.learning_rate, "weight_decay": model.weight_decay}
        self.optimizer = (
            torch.optim.Adam(peer.parameters(), fused=True, **options)
            if model.optimizer == "adam"
            else torch.optim.Adamax(peer.parameters(), foreach=True, **options)
        )
        self.averages = [weight.detach().clone() for weight in peer.parameters()]

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Swaps the moving averages in, if the model has any, without copying."""

        def swap() -> None:
            for k, weight in enumerate(self.peer.parameters()):
                weight.data, self.averages[k] = self.averages[k], weight.data

        with contextlib.ExitStack() as stack:
            if self.peer.model.averaging:
                swap()
                stack.callback(swap)
            yield

    def loss(self, logits: Tensor, nodes: Tensor) -> Tensor:
        return F.cross_entropy(logits[nodes], self.peer.problem.labels[nodes])

    def score(self, logits: Tensor, nodes: Tensor) -> float:
        logits, labels = logits[nodes], self.peer.problem.labels[nodes]
        if self.peer.problem.metric == "accuracy":
            return float((logits.argmax(1) == labels).float().mean())
        margins = logits[:, 1] - logits[:, 0]
        negatives, positives = margins[labels == 0].sort().values, margins[labels == 1]
        beaten = sum(
            torch.searchsorted(negatives, positives, right=ties)
            for ties in (False, True)
        )
        return float(beaten.float().mean()) / (2 * len(negatives))

    def epoch(self) -> tuple[float, float]:
        """The validation score and negated loss, so that the larger pair is better."""
        if self.epochs_run % self.refresh_every == 0:
            self.peer.refresh()
        self.epochs_run += 1
        self.optimizer.zero_grad()
        self.loss(self.peer.train()(), self.train).backward()
        self.optimizer.step()
        if decay := self.peer.model.averaging:
            for average, weight in zip(
                self.averages, self.peer.parameters(), strict=True
            ):
                average.lerp_(weight.data, 1 - decay)
        with torch.no_grad(), self.averaged():
            logits = self.peer.eval()()
        loss = float(self.loss(logits, self.validation))
        if not math.isfinite(loss):
            raise FloatingPointError("The peer diverged.")
        return self.score(logits, self.validation), -loss

    def fit(self, stopping_times: Tensor | None) -> Tensor:
        """The logits of the epoch and stopping time that validate best."""
        peer, best, best_epoch = self.peer, (-math.inf, -math.inf), 0
        for epoch in range(peer.model.epochs):
            if (record := self.epoch()) > best:
                best, best_epoch = record, epoch
                with self.averaged():
                    best_state, best_arcs = copy.deepcopy(peer.state_dict()), peer.arcs
            if epoch - best_epoch >= peer.model.patience:
                break
        peer.load_state_dict(best_state)
        peer.arcs = best_arcs
        with torch.no_grad():
            candidates = peer.candidates(stopping_times)
        return max(candidates, key=lambda x: self.score(x, self.validation))


def run(job: dict[str, Any]) -> dict[str, float]:
    torch.manual_seed(0)
    model, problem = SimpleNamespace(**job["settings"]), Problem(*job["problem"])
    scores, epochs = [], 0
    for weights, train, validation, test in job["runs"]:
        peer = PEERS[job["kind"]](model, problem, weights, job["path"])
        trainer = Trainer(peer, train, validation, job["refresh_every"])
        scores.append(trainer.score(trainer.fit(job["stopping_times"]), test))
        epochs += trainer.epochs_run
    return {"test_mean": 100 * sum(scores) / len(scores), "epochs": epochs}


if __name__ == "__main__":
    print(json.dumps(run(torch.load(sys.argv[1]))))
