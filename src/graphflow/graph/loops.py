"""The loops over arcs that build a graph.

Loading Numba takes half a second, and compiling for the first time longer. So a `loop`
runs in Python until the process has had enough work to repay that, and may therefore do
nothing with its arrays but index them. Indices are unsigned, so that Numba does not
test for negative ones, and no bounds are checked.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Integer, UInt32

Indices = UInt32[np.ndarray, " _"]
Keys = Integer[np.ndarray, " _"]

_steps_left_in_python = 250_000  # About 50 ms.


def loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function takes about a step for each item of its first argument."""

    @functools.cache
    def compiled() -> Callable[..., Any]:
        from graphflow.compiled import bare_kernel

        return bare_kernel(function)

    @functools.wraps(function)
    def run(*args: Any) -> Any:
        global _steps_left_in_python
        _steps_left_in_python -= len(args[0])
        if _steps_left_in_python < 0:
            return compiled()(*args)
        # Items of a memoryview are Python's integers, which are quicker than NumPy's.
        return function(*(x.data if isinstance(x, np.ndarray) else x for x in args))

    return run


@loop
def count(indices: Indices, shift: int, counts: Indices) -> None:
    for k in range(len(indices)):
        counts[indices[k] >> shift] += 1


@loop
def pack(
    senders: Indices,
    receivers: Indices,
    first: int,
    bits: tuple[int, int, int],
    cursors: Indices,
    keys: Keys,
) -> None:
    """Append each arc's key to its block. `first` is the place of the first arc.

    A key is the receiver's row in the block, the sender and the place, in those `bits`.
    """
    row_bits, sender_bits, place_bits = bits
    row_mask, place_mask = (1 << row_bits) - 1, (1 << place_bits) - 1
    for k in range(len(senders)):
        block = receivers[k] >> row_bits
        key = (receivers[k] & row_mask) << sender_bits | senders[k]
        at = cursors[block]
        keys[at], cursors[block] = key << place_bits | (first + k) & place_mask, at + 1


@loop
def rank(indices: Indices, cursors: Indices, ranks: Indices) -> None:
    """Where each index goes in a counting sort."""
    for k in range(len(indices)):
        at = cursors[indices[k]]
        ranks[k], cursors[indices[k]] = at, at + 1


@loop
def agree(places: Indices, values: Keys, expected: Keys) -> bool:
    """Whether `values[places]` equals `expected`."""
    wrong = 0
    for k in range(len(places)):
        wrong += values[places[k]] != expected[k]
    return wrong == 0


@loop
def missing_diagonal(
    columns: Indices, offsets: Indices, rows: Indices, places: Indices
) -> int:
    """List the rows without a diagonal entry and where it would go, and count them."""
    found = 0
    for row in range(len(rows)):
        at, stop = offsets[row], offsets[row + 1]
        while at < stop and columns[at] < row:
            at += 1
        if at == stop or columns[at] != row:
            rows[found], places[found], found = row, at, found + 1
    return found


@loop
def insert(out: Keys, old: Keys, places: Indices, new: Keys) -> None:
    """`out = np.insert(old, places, new)`, for places that ascend."""
    start = 0
    for k in range(len(places) + 1):
        stop = places[k] if k < len(places) else len(old)
        source, target = old[start:stop], out[start + k :]
        for at in range(len(source)):
            target[at] = source[at]
        if k < len(places):
            out[stop + k], start = new[k], stop


@loop
def components(senders: Indices, receivers: Indices, lowest: Indices) -> None:
    """Turn each node's own number in `lowest` into the lowest of its component."""
    for k in range(len(senders)):
        a, b = senders[k], receivers[k]
        # Rem's union-find: the end with the higher parent adopts the other's.
        while lowest[a] != lowest[b]:
            if lowest[a] < lowest[b]:
                a, b = b, a
            parent, lowest[a] = lowest[a], lowest[b]
            a = parent
    for node in range(len(lowest)):
        lowest[node] = lowest[lowest[node]]


@loop
def transpose(
    columns: Indices,
    rows: Indices,
    first: int,
    cursors: Indices,
    rows_by_column: Indices,
    entries_by_column: Indices,
) -> None:
    """Append each entry to its column. `first` is the number of the first entry."""
    for k in range(len(columns)):
        at = cursors[columns[k]]
        cursors[columns[k]] = at + 1
        rows_by_column[at], entries_by_column[at] = rows[k], first + k
