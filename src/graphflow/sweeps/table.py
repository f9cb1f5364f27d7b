"""A sweep's results as one tidy table."""

from typing import Any

import pandas as pd
import xarray as xr

_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


def as_csv(results: xr.Dataset) -> bytes:
    """One row per cell and trailing index; a cell's scalars repeat on each of its rows.

    Outputs over unrelated dimensions get rows of their own, not every combination.
    """
    layouts = list(dict.fromkeys(array.dims for array in results.values()))
    widest = [a for a in layouts if not any(set(a) < set(b) for b in layouts)]
    table = pd.concat(_rows(results, dims) for dims in widest)
    table = table[[name for name in (*results.dims, *results) if name in table]]
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_text)
    table = table.rename(columns=_as_text)
    return table.to_csv(index=False, lineterminator="\n").encode()


def _rows(results: xr.Dataset, dims: tuple[Any, ...]) -> pd.DataFrame:
    inside = [name for name in results if set(results[name].dims) <= set(dims)]
    return results[inside].to_dataframe(dims).reset_index()


def _as_text(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula.

    >>> _as_text("=1+1"), _as_text("heat"), _as_text(-1)
    ("'=1+1", 'heat', -1)
    """
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
    return f"'{value}" if is_formula else value
