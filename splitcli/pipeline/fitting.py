"""Fitting a scaler and an imputer on train, and applying them to cells."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays import kernels as pc
from splitcli.arrays.bridge import Array, to_arrow
from splitcli.arrays.text import as_written
from splitcli.columns.numbers import float_blocks, read_numbers
from splitcli.errors import InputError, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.formats.writing import Columns

Fitted = dict[str, dict[str, float]]


class Scaling(NamedTuple):
    method: str = "standard"
    impute: str | None = None
    column: list[str] | None = None


def _fit_block(values: Array, scaling: Scaling) -> dict[str, Any]:
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    fitted = {}
    if scaling.impute:
        imputer = SimpleImputer(strategy=scaling.impute, copy=False)
        values = imputer.fit_transform(values)
        fitted["fill"] = imputer.statistics_
    if scaling.method == "standard":
        standard = StandardScaler().fit(values)
        fitted |= {"mean": standard.mean_, "std": standard.scale_}
    elif scaling.method == "minmax":
        ranged = MinMaxScaler().fit(values)
        fitted |= {"min": ranged.data_min_, "max": ranged.data_max_}
    return fitted


def fit(table: Table, train: Array, decimals: Mapping[str, str], scaling: Scaling) -> Fitted:
    """`decimals` names the columns, each with its decimal mark."""
    fitted: Fitted = {}
    for names, block in float_blocks(table, decimals, train):
        values = block.T
        values[np.isinf(values)] = np.nan
        if (is_empty := np.isnan(values).all(axis=0)).any():
            name = names[is_empty.argmax()]
            raise InputError(
                f"Column {quote(name)} has no numbers in train, so it can't be fitted."
            )
        numbers = _fit_block(values, scaling)
        fitted |= {n: {k: float(v[at]) for k, v in numbers.items()} for at, n in enumerate(names)}
    return fitted


class NotANumber(Exception):
    """Its arguments are a row and a column."""


def transformed(
    fitted: Fitted, decimals: Mapping[str, str], batch: Batch, first_row: int
) -> Columns:
    """Missing values that are not filled stay as they were."""
    columns = {}
    for (name, numbers), cells in zip(fitted.items(), batch.columns(list(fitted)), strict=True):
        read = read_numbers(cells, decimals[name])
        if read.unread.any():
            raise NotANumber(first_row + int(read.unread.argmax()), name)
        values = np.where(read.missing, numbers.get("fill", np.nan), read.values)
        if "mean" in numbers:
            values = (values - numbers["mean"]) / numbers["std"]
        elif "min" in numbers:
            values = (values - numbers["min"]) / (numbers["max"] - numbers["min"] or 1)
        is_changed = ~np.isnan(values) & (read.missing | (numbers.keys() != {"fill"}))
        if name in batch.source.types:
            is_changed = ~np.isnan(values) | np.asarray(cells.is_valid())
        column: pa.Array = to_arrow(values, is_changed)
        if "," in decimals.values() and name not in batch.source.types:
            column = pc.replace_substring(as_written(column), ".", ",")
        columns[name] = column
    return columns
