"""Check class labels and count the classes, whether or not the labels are traced."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int

UNLABELLED = -1
ROOM_FOR_TRACED_LABELS = 64

Labels = Int[ArrayLike, " nodes"] | Sequence[int]


def checked_labels(
    labels: Labels, num_classes: int | None = None, name: str = "labels"
) -> tuple[Int[Array, " nodes"], int]:
    """The labels as int32, and the number of classes to leave room for.

    That number is `num_classes` if given, else the largest label plus one. Traced
    labels cannot be read: they get room for 64 classes, and the caller must give
    NaN where they are `out_of_range`. Concrete labels stay concrete under `jit`.

    >>> labels, num_classes = checked_labels([2, 0, -1])
    >>> labels.tolist(), num_classes
    ([2, 0, -1], 3)
    """
    values = labels if isinstance(labels, jax.core.Tracer) else np.asarray(labels)
    if values.ndim != 1:
        raise ValueError(f"{name} must be one class per node, not {values.shape}.")
    if values.size and values.dtype.kind not in "iub":
        raise ValueError(f"{name} must be integers, not {values.dtype}.")
    if num_classes is not None and num_classes < 1:
        raise ValueError(f"num_classes must be positive, not {num_classes}.")
    if isinstance(values, jax.core.Tracer):
        return values.astype(jnp.int32), int(num_classes or ROOM_FOR_TRACED_LABELS)

    least, most = int(values.min(initial=0)), int(values.max(initial=0))
    count = int(num_classes or most + 1)
    if least < UNLABELLED or most >= count:
        node = out_of_range(values, count).argmax()
        raise ValueError(
            f"{name}[{node}] is {values[node]}, but must be a class from 0 to "
            f"{count - 1}, or {UNLABELLED} for an unlabelled node."
        )
    if isinstance(labels, jax.Array) and labels.dtype == np.int32:
        return labels, count
    with jax.ensure_compile_time_eval():
        return jax.device_put(values.astype(np.int32)), count


def out_of_range(
    labels: Int[Array | np.ndarray, " nodes"], num_classes: int
) -> Bool[Array | np.ndarray, " nodes"]:
    """True where a label is neither a class nor `UNLABELLED`."""
    return (labels < UNLABELLED) | (labels >= num_classes)
