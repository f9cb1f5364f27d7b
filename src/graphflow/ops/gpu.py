"""Sparse times dense on an NVIDIA GPU, in Pallas.

Each sum has one owner and a fixed order. Unlike a scatter's atomic additions, that
gives the same bits every time, so an adaptive solve repeats its steps for the gradient.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Bool, Float, Int


class _Tile(NamedTuple):
    """What a block of threads multiplies in one step. All sizes are powers of two."""

    rows: int
    entries: int
    channels: int
    warps: int
    most_steps: int
    """A row that would take more is long, and gets the whole tile to itself."""

    @classmethod
    def fitting(cls, width: int, mean_entries: int) -> "_Tile":
        channels = min(pl.next_power_of_2(width), 64)
        entries = min(max(pl.next_power_of_2(mean_entries + 1) // 4, 2), 8)
        return cls(min(2048 // channels // entries, 64), entries, channels, 4, 8)


def product(
    result: jax.ShapeDtypeStruct,
    offsets: Int[Array, "#lanes rows+1"],
    columns: Int[Array, "#lanes entries"],
    values: Float[Array, "#lanes entries"],
    x: Float[Array, "#lanes columns width"],
    interpret: bool = False,
) -> Float[Array, "lanes rows width"]:
    """With `interpret`, it runs slowly on any device."""
    (lanes, rows, width), operands = result.shape, (offsets, columns, values, x)
    tile = _Tile.fitting(width, columns.shape[1] // rows)
    return pl.pallas_call(
        functools.partial(_kernel, tile),
        result,
        grid=(pl.cdiv(rows, tile.rows), pl.cdiv(width, tile.channels), lanes),
        in_specs=[_own_lane(operand.shape) for operand in operands],
        out_specs=_own_lane(result.shape),
        compiler_params=triton.CompilerParams(num_warps=tile.warps, num_stages=1),
        interpret=interpret,
        name="graphflow_product",
    )(*operands)


def _own_lane(shape: tuple[int, ...]) -> pl.BlockSpec:
    lanes, *rest = shape
    place = lambda _, __, lane: (lane if lanes > 1 else 0, *(0 for _ in rest))
    return pl.BlockSpec((None, *rest), place)


def _kernel(
    tile: _Tile, offsets: Any, columns: Any, values: Any, x: Any, out: Any
) -> None:
    up_to = functools.partial(jnp.arange, dtype=jnp.int32)
    rows = pl.program_id(0) * tile.rows + up_to(tile.rows)
    channels = pl.program_id(1) * tile.channels + up_to(tile.channels)
    is_row, is_channel = rows < out.shape[0], channels < out.shape[1]
    starts, stops = (_read(offsets, is_row, rows + k) for k in (0, 1))

    def sums(
        firsts: Int[Array, "rows entries"], stop: Array, stride: int, length: Array
    ) -> Float[Array, "rows channels"]:
        def add(step: Array, total: Array) -> Array:
            entries = (firsts + step * stride)[..., None]
            real = entries < stop
            senders = _read(columns, real, entries)
            terms = _read(x, real & is_channel, senders, channels[None, None])
            return total + _read(values, real, entries) * terms

        zeros = jnp.zeros((*firsts.shape, tile.channels), out.dtype)
        steps = pl.cdiv(length, jnp.int32(stride))
        return jax.lax.fori_loop(jnp.int32(0), steps, add, zeros).sum(1)

    def long_row(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        waiting, total = carry
        stop = waiting.max()
        is_chosen = waiting == stop
        start = jnp.where(is_chosen, starts, 0).max()
        spread = up_to(tile.rows)[:, None] * tile.entries + up_to(tile.entries)
        row = sums(start + spread, stop, spread.size, stop - start).sum(0)
        waiting = jnp.where(is_chosen, 0, waiting)
        return waiting, jnp.where(is_chosen[:, None], row, total)

    is_long = stops - starts > tile.most_steps * tile.entries
    ends = jnp.where(is_long, starts, stops)
    firsts = starts[:, None] + up_to(tile.entries)
    total = sums(firsts, ends[:, None, None], tile.entries, (ends - starts).max())
    carry = jnp.where(is_long, stops, 0), total
    _, total = jax.lax.while_loop(lambda carry: carry[0].max() > 0, long_row, carry)
    own = out.at[rows[:, None], channels[None]]
    triton.store(own, total, mask=is_row[:, None] & is_channel)


def _read(ref: Any, mask: Bool[Array, "..."], *index: Array) -> Array:
    return triton.load(ref.at[index], mask=mask, other=0)
