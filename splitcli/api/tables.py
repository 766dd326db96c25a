"""Tables in memory: from pandas, Polars or any Arrow library to the pipeline, and back."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from splitcli.arrays.types import RowIds
from splitcli.errors import InputError, UsageError
from splitcli.executors import Threads
from splitcli.formats.arrow import Memory, map_children, takeable, takeable_type
from splitcli.formats.table import Table


def _library(data: object) -> str:
    """The package that defines the data's class, or one of its bases if that is Polars."""
    packages = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return "polars" if "polars" in packages else packages[0]


def is_table(data: object) -> bool:
    """Whether it is a DataFrame or an Arrow table, as opposed to one column or a bare array."""
    if isinstance(data, pd.DataFrame | pa.Table | pa.RecordBatch):
        return True
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def as_indexable(data: Any) -> Any:
    """The table itself if its rows can be taken by position, and otherwise its rows in Arrow."""
    if is_table(data) and _library(data) == "polars":
        return data
    if isinstance(data, pd.DataFrame | pa.Table | pa.RecordBatch):
        return data
    kind = f"{_library(data)} {type(data).__name__}".removeprefix("builtins ")
    if kind == "polars LazyFrame":
        raise UsageError(
            "A LazyFrame has no rows yet. Give frame.collect() or, if that is too large for "
            "memory, save it with sink_parquet and give the path."
        )
    if hasattr(data, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):  # the stream is of one column
            return pa.table(data)
    raise UsageError(f"Give a pandas or Polars DataFrame or an Arrow table, not a {kind}.")


def as_arrow(data: Any) -> pa.Table:
    """The columns of an indexable table, without a pandas index."""
    if isinstance(data, pd.DataFrame):
        labelled = [(str(name), column) for name, column in data.items()]
    elif _library(data) == "polars":
        labelled = [(column.name, column) for column in data.get_columns()]
    else:
        table = pa.table(data)
        labelled = list(zip(table.column_names, table.columns, strict=True))
    columns = [as_column(column) for _, column in labelled]
    return pa.table(columns, names=[name for name, _ in labelled])


def as_column(values: Any) -> pa.ChunkedArray:
    """A Series, an array of shape (rows,) or a list, in a type that the pipeline can read."""
    if _library(values) == "polars":
        column = _from_polars(values)
    elif isinstance(values, pa.Array | pa.ChunkedArray):
        column = values
    else:
        column = _from_pandas(pd.Series(values, copy=False))
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    kind = _without_view_categories(column.type)
    return column if kind == column.type else column.cast(kind)


def _from_polars(series: Any) -> pa.Array | pa.ChunkedArray:
    if str(series.dtype) == "Object":  # Arrow would get the objects' addresses
        return _from_pandas(pd.Series(series.to_list(), dtype=object))
    if str(series.dtype).endswith("Int128"):  # which Arrow lacks
        series = series.cast(str)
    try:
        return pa.table(series.to_frame()).column(0)
    except pa.ArrowException as error:
        raise InputError(f"Arrow can't read the column '{series.name}': {error}") from None


def _from_pandas(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    elif isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    try:
        return pa.array(series)
    except pa.ArrowException, OverflowError, TypeError, UnicodeError:
        # Mixed objects compare by their text.
        return pa.array(series.astype(object).map(_as_text, na_action="ignore"))


def _as_text(cell: object) -> str:
    """`str`, but a digest for an array, since its text leaves out all but a few values."""
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return xxhash.xxh3_128_hexdigest(str(cell.shape).encode() + cell.tobytes())
    return str(cell).encode(errors="backslashreplace").decode()  # a path may hold surrogates


def _without_view_categories(kind: pa.DataType) -> pa.DataType:
    """Polars keeps categories as string views, which Arrow's `take` does not know."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, takeable_type(kind.value_type), kind.ordered)
    return map_children(kind, _without_view_categories)


def take_rows(data: Any, rows: RowIds) -> Any:
    """The rows at these positions of an indexable table, as a table of the same kind."""
    if isinstance(data, pd.DataFrame):
        return data.take(rows)
    if _library(data) == "polars":
        return data[rows]
    taken = takeable(data).take(rows)
    with suppress(pa.ArrowInvalid):  # its chunks' categories together need the wider codes
        taken = taken.cast(data.schema)
    return taken


def open_tables(tables: Mapping[str, pa.Table]) -> Table:
    """Arrow tables, by the name that messages give them, as one table for the pipeline."""
    sources = [Memory(table, name) for name, table in tables.items()]
    chunks = [chunk for source in sources for chunk in source.chunks()]
    if not chunks:
        raise InputError("The table has no rows.")
    return Table([], list(sources), chunks, Threads())
