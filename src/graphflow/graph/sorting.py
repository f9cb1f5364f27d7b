"""Sorting arcs, and indexing them by column."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int32

from graphflow.graph import loops
from graphflow.graph.transfer import blank
from graphflow.threads import for_each, per_thread

Indices = Int32[np.ndarray, " _"]
Reversal = tuple[Indices, Indices]
"""Of sorted arcs that all run both ways: the offsets, and each arc's reverse."""

_BLOCK_BITS, _MOST_BLOCKS_BITS = 16, 9
_CACHE_LINE = 16  # In counts. Threads that wrote to the same line would take turns.


def sort_arcs(
    senders: Indices, receivers: Indices, num_nodes: int, mirror: bool, repeats: bool
) -> tuple[Indices, Indices, Indices]:
    """Senders and receivers, by receiver and then sender, and each one's old place.

    `mirror` adds the reverse of all but self-loops. Without `repeats`, an arc that is
    listed again is dropped, and there are no places.

    >>> ends = np.int32([[2, 0, 2], [1, 1, 1]])
    >>> [part.tolist() for part in sort_arcs(*ends, 3, mirror=False, repeats=True)]
    [[0, 2, 2], [1, 1, 1], [1, 0, 2]]
    """
    # Arcs are dealt into blocks of receivers that fit the cache. Within a block, an arc
    # is one short integer, which NumPy sorts with vector instructions.
    total = len(senders) << mirror
    node_bits, place_bits = num_nodes.bit_length(), repeats * len(senders).bit_length()
    key_bits = 2 * node_bits + place_bits
    block_bits = min((total >> _BLOCK_BITS).bit_length(), _MOST_BLOCKS_BITS, node_bits)
    block_bits = max(block_bits, key_bits - 63)
    keys = np.empty(total, np.uint32 if key_bits - block_bits <= 32 else np.int64)
    bits = node_bits - block_bits, node_bits, place_bits

    ends = senders.view(np.uint32), receivers.view(np.uint32)
    parts = [
        (minor[span], major[span], span.start)
        for minor, major in (ends, ends[::-1])[: 1 + mirror]
        for span in per_thread(len(senders))
    ]
    offsets = _deal(
        [major for _, major, _ in parts],
        (num_nodes >> bits[0]) + 1,
        lambda k, cursors: loops.pack(*parts[k], bits, cursors, keys),
        shift=bits[0],
    )
    blocks = [keys[a:b] for a, b in itertools.pairwise(offsets.tolist())]
    return _unpacked(_distinct(blocks), *bits)


def _distinct(blocks: list[np.ndarray]) -> list[np.ndarray]:
    """The distinct keys of each block, in order and in the block's memory."""

    def sort(k: int) -> None:
        block = blocks[k]
        block.sort()
        differs = block[1:] != block[:-1]
        if (count := np.count_nonzero(differs)) < len(differs):
            block[1 : count + 1] = block[1:][differs]
            blocks[k] = block[: count + 1]

    for_each(blocks, sort)
    return blocks


def _unpacked(
    blocks: list[np.ndarray], row_bits: int, sender_bits: int, place_bits: int
) -> tuple[Indices, Indices, Indices]:
    starts = [0, *itertools.accumulate(map(len, blocks))]
    senders, receivers = blank(starts[-1]), blank(starts[-1])
    places = np.empty(starts[-1] if place_bits else 0, np.int32)

    def unpack(k: int) -> None:
        keys, span = blocks[k], slice(starts[k], starts[k + 1])
        if place_bits:
            places[span] = keys & (1 << place_bits) - 1
            keys >>= place_bits
        mask, first_row = (1 << sender_bits) - 1, k << row_bits
        np.bitwise_and(keys, mask, out=senders[span].view("u4"), casting="unsafe")
        keys >>= sender_bits
        np.add(keys, first_row, out=receivers[span].view("u4"), casting="unsafe")

    for_each(blocks, unpack)
    return senders, receivers, places


def transpose(
    rows: Indices, columns: Indices, num_columns: int
) -> tuple[Indices, Indices, Indices]:
    """For entries in row order: the offsets, rows and entries in column order."""
    spans, by_column = per_thread(len(rows)), (blank(len(rows)), blank(len(rows)))
    rows, columns, *out = (x.view(np.uint32) for x in (rows, columns, *by_column))

    def fill(k: int, cursors: np.ndarray) -> None:
        span = spans[k]
        loops.transpose(columns[span], rows[span], span.start, cursors, *out)

    return _deal([columns[s] for s in spans], num_columns, fill).view("i4"), *by_column


def reverse_arcs(senders: Indices, num_nodes: int) -> Reversal:
    """Reversing undoes itself, so unlike `transpose` this writes all in order."""
    spans, reverse = per_thread(len(senders)), blank(len(senders))
    parts, out = [senders[s].view(np.uint32) for s in spans], reverse.view(np.uint32)
    fill = lambda k, cursors: loops.rank(parts[k], cursors, out[spans[k]])
    return _deal(parts, num_nodes, fill).view("i4"), reverse


def reversal_if_symmetric(
    senders: Indices, receivers: Indices, weights: np.ndarray, num_nodes: int
) -> Reversal | None:
    """For sorted arcs. None unless each has a reverse, and that of the same weight."""
    offsets, reverse = reverse_arcs(senders, num_nodes)
    spans, failed = per_thread(len(reverse)), []
    parts = [reverse[span].view(np.uint32) for span in spans]

    def compare(k: int) -> None:
        if not loops.agree(parts[k], senders, receivers[spans[k]]):
            failed.append(k)

    for_each(parts, compare)
    if failed or not (
        _is_uniform(weights) or (gather(weights, reverse) == weights).all()
    ):
        return None
    return offsets, reverse


def offsets_of(indices: Indices, size: int) -> Indices:
    """Where each value starts among the sorted indices, and where the last ends."""
    parts = [indices[span].view(np.uint32) for span in per_thread(len(indices))]
    return _deal(parts, size, lambda *_: None).view("i4")


def rows_of(offsets: np.ndarray) -> np.ndarray:
    """The sorted indices that have these offsets."""
    return np.arange(len(offsets) - 1, dtype=offsets.dtype).repeat(np.diff(offsets))


def gather(values: np.ndarray, indices: Indices) -> np.ndarray:
    """`values[indices]`, in pieces that fit the cache and that threads can share."""
    out, size = blank(len(indices), values.dtype), 1 << _BLOCK_BITS
    if _is_uniform(values):
        out.fill(values[0])
        return out
    spans = [slice(start, start + size) for start in range(0, len(indices), size)]
    parts = [indices[span] for span in spans]
    for_each(parts, lambda k: values.take(parts[k], out=out[spans[k]], mode="clip"))
    return out


def _is_uniform(values: np.ndarray) -> bool:
    """As the weights of most graphs are."""
    return bool(len(values) and values[0] == values[-1] and (values == values[0]).all())


def _deal(
    parts: Sequence[np.ndarray],
    size: int,
    fill: Callable[[int, np.ndarray], Any],
    shift: int = 0,
) -> np.ndarray:
    """A stable counting sort of the parts by `index >> shift`; gives the offsets.

    `fill(k, cursors)` places part k, given where its share of each value starts.
    """
    counts = np.zeros((len(parts) + 1, size + _CACHE_LINE), np.uint32)
    for_each(parts, lambda k: loops.count(parts[k], shift, counts[k + 1]))
    for k in range(1, len(parts)):
        counts[k + 1] += counts[k]
    offsets = blank(size + 1, np.uint32)
    offsets[0] = 0
    np.add.accumulate(counts[-1, :size], out=offsets[1:], dtype=np.uint32)
    counts[:-1, :size] += offsets[:-1]
    for_each(parts, lambda k: fill(k, counts[k]))
    return offsets
