"""A training folder: `train.json`, `splits.npz`, and an orbax checkpoint per run.

A checkpoint is a flat dict of arrays, named by their place in `Progress`. Reading a
folder runs no code from it.
"""

import dataclasses
import io
import json
import os
import threading
from pathlib import Path
from typing import Any

import jax
import numpy as np

from graphflow.data import Splits
from graphflow.files import Output
from graphflow.keys import is_key, without_key_type
from graphflow.training.loop import Progress

FORMAT_VERSION = 1
MANIFEST, SPLITS = "train.json", "splits.npz"
RESULTS, PREDICTIONS = "results.json", "predictions.csv"

_orbax_lock = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Folder:
    output: Output

    @classmethod
    def claim(
        cls, out: str | os.PathLike[str], description: dict[str, Any], masks: Splits
    ) -> "Folder":
        """Start a folder, or reopen one that holds this very training."""
        if jax.process_count() > 1:  # Orbax writes NumPy arrays on process 0 alone.
            raise ValueError(
                "Checkpoints cannot be written under jax.distributed. Leave out `out`: "
                "a sweep with a folder of its own keeps each finished cell."
            )
        identity = {"format_version": FORMAT_VERSION} | description
        names = "run-*", SPLITS, RESULTS, PREDICTIONS
        folder = cls(Output.claim(out, MANIFEST, identity, names))
        if not (folder.path / SPLITS).exists():
            np.savez_compressed(archive := io.BytesIO(), **masks._asdict())
            folder.output.save({SPLITS: archive.getvalue()})
        return folder

    @classmethod
    def open(cls, out: str | os.PathLike[str]) -> "Folder":
        """With the description that it holds."""
        path = Path(out, MANIFEST).expanduser()
        try:
            manifest = json.loads(path.read_bytes())
            version = manifest["format_version"]
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is not a graphflow training record.") from error
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, but this graphflow reads "
                f"version {FORMAT_VERSION}. Upgrade graphflow."
            )
        return cls(Output(path.parent, MANIFEST, manifest))

    @property
    def path(self) -> Path:
        return self.output.path.resolve()

    def require(self, description: dict[str, Any]) -> None:
        dataclasses.replace(self.output, identity=description).require_same()

    def splits(self) -> Splits:
        with np.load(self.path / SPLITS) as archive:
            return Splits(**archive)

    def save(self, run: int, progress: Progress) -> None:
        import orbax.checkpoint as ocp  # Slow to import.

        (self.path / f"run-{run}").mkdir(exist_ok=True)
        with _orbax_lock, self._manager(run) as manager:
            manager.save(
                int(progress.epoch), args=ocp.args.StandardSave(_named(progress))
            )

    def restore(self, run: int, fresh: Progress) -> Progress:
        """The run's last checkpoint, or `fresh` if it has none."""
        import orbax.checkpoint as ocp

        if not (self.path / f"run-{run}").exists():
            return fresh
        with _orbax_lock, self._manager(run) as manager:
            if (epoch := manager.latest_step()) is None:
                return fresh
            arrays = manager.restore(
                epoch, args=ocp.args.StandardRestore(_named(fresh))
            )

        def fill(path: Any, leaf: jax.Array) -> jax.Array:
            if not leaf.size:
                return leaf
            array = jax.numpy.asarray(arrays[_name(path)])
            if is_key(leaf):
                return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
            return array

        return jax.tree.map_with_path(fill, fresh)

    def _manager(self, run: int) -> Any:
        import orbax.checkpoint as ocp

        # Or, in a sweep over several hosts, orbax would wait for the others.
        me = jax.process_index()
        alone = ocp.options.MultiprocessingOptions(me, active_processes={me})
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            create=False,
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        return ocp.CheckpointManager(self.path / f"run-{run}", options=options)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _named(progress: Progress) -> dict[str, np.ndarray]:
    """Orbax stores no empty arrays."""
    leaves = jax.tree.leaves_with_path(progress)
    return {
        _name(path): np.array(without_key_type(leaf))
        for path, leaf in leaves
        if leaf.size
    }
