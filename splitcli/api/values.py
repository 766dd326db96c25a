"""Values that are given in place of a column's name, as in `target=y`. Each becomes a column."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from splitcli.api.tables import as_arrow, as_column, is_table
from splitcli.errors import UsageError, counted
from splitcli.recipe import COLUMN_OPTIONS

_VALUE_OPTIONS = tuple(option for option in COLUMN_OPTIONS if option != "ignore")


class Values(NamedTuple):
    """One column's worth of values. `name` is that of its Series, if it has one."""

    name: str | None
    cells: pa.ChunkedArray


class Widened(NamedTuple):
    """Tables with a column for all values that were given, and options that name those columns."""

    tables: list[pa.Table]
    options: dict[str, Any]


def _is_array(value: object) -> bool:
    is_sized = hasattr(value, "__len__") and not isinstance(value, str | bytes)
    return is_sized and not isinstance(value, Mapping | set | frozenset)


def _are_names(items: Sequence[Any], columns: Collection[str], rows: int) -> bool:
    """Whether a list names columns, rightly or not, and does not give a value for each row."""
    if len(items) > len(columns) + 2:  # a name may be misspelled, or be an expression
        return False
    names = [str(item) for item in items]
    if len(set(names)) == len(names) and set(names) <= set(columns):
        return True
    return len(items) != rows


def refuse_values(options: Mapping[str, Any]) -> None:
    """For the calls that read files, whose rows no array can be lined up with."""
    for option in _VALUE_OPTIONS:
        given = options.get(option)
        for item in given if isinstance(given, list | tuple) else [given]:
            if _is_array(item):
                raise UsageError(
                    f"With files, {option} takes the name of a column. Values go with a table "
                    "in memory, as in split_table."
                )


def _columns_of(option: str, values: Any, data: Any) -> list[Values]:
    """The columns in a Series, array, list or table that has a row for each row of `data`."""
    if getattr(values, "ndim", 1) not in (1, 2) or hasattr(values, "toarray"):
        raise UsageError(f"{option} must be a dense array of one or two dimensions.")
    if len(values) != len(data):
        raise UsageError(
            f"{option} has {counted(len(values), 'value')}, but the table has "
            f"{counted(len(data), 'row')}. Give a value for each row, or the name of a column."
        )
    has_indexes = isinstance(values, pd.Series | pd.DataFrame) and isinstance(data, pd.DataFrame)
    if has_indexes and not values.index.equals(data.index):
        raise UsageError(
            f"The index of {option} differs from the table's. To pair them by label, give "
            "values.loc[table.index], or by position, values.to_numpy()."
        )
    if isinstance(values, pd.MultiIndex):
        values = values.to_frame(index=False)
    if is_table(values):
        table = as_arrow(values)
        return list(map(Values, table.column_names, table.columns, strict=True))
    if getattr(values, "ndim", 1) == 2:
        return [Values(None, as_column(column)) for column in np.asarray(values).T]
    name = getattr(values, "name", None)
    return [Values(None if name in (None, "") else str(name), as_column(values))]


def _for_each_table(option: str, values: Any, parts: Sequence[Any]) -> Sequence[Any]:
    """Each table's share of the values."""
    if len(parts) == 1:
        return [values]
    if isinstance(values, list | tuple) and len(values) == len(parts):
        return values
    is_labelled = isinstance(values, pd.Series | pd.DataFrame) and values.index.is_unique
    if is_labelled and all(isinstance(part, pd.DataFrame) for part in parts):
        labels = parts[0].index.append([part.index for part in parts[1:]])
        if labels.is_unique and labels.isin(values.index).all():
            return [values.loc[part.index] for part in parts]
    raise UsageError(
        f"It is not clear which rows the values of {option} belong to. Give them for each part, "
        f"as in {option}=[train_values, test_values]."
    )


def _same_cells(one: pa.ChunkedArray, other: pa.ChunkedArray) -> bool:
    if one.type == other.type:
        return bool(one.equals(other))
    # `to_numpy` and `tolist` change a column's type, as from categories to strings.
    if one.type.num_fields or other.type.num_fields:
        return False
    if one[:20].to_pylist() != other[:20].to_pylist():
        return False
    return bool(one.to_pylist() == other.to_pylist())


def _add_column(tables: list[pa.Table], option: str, shares: Sequence[Values]) -> str:
    """Append its share to each of the tables, unless they hold it already. Returns its name."""
    name, names = shares[0].name, tables[0].column_names
    for column in names if name is None else [name]:
        if all(
            table.schema.get_field_index(column) >= 0 and _same_cells(table[column], share.cells)
            for table, share in zip(tables, shares, strict=True)
        ):
            return str(column)
    taken = {column for table in tables for column in table.column_names}
    stem = name = name or option
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    for at, share in enumerate(shares):
        tables[at] = tables[at].append_column(name, share.cells)
    return name


def _items(given: Any, tables: Sequence[pa.Table]) -> list[Any]:
    """An option's value as a list, each item of which is a column's name or is values."""
    if not isinstance(given, list | tuple | pd.Index):
        return [given]
    if any(map(_is_array, given[:20])):
        is_one_for_each_part = len(tables) > 1 and all(map(_is_array, given))
        is_nested = all(isinstance(item, list | tuple) for item in given[:20])
        if len(tables) == 1 and is_nested and len(given) == len(tables[0]):
            return [given]  # each row's list of labels
        return [given] if is_one_for_each_part else list(given)
    rows = sum(map(len, tables))
    return list(given) if _are_names(given, tables[0].column_names, rows) else [given]


def with_values(
    parts: Sequence[Any], tables: Sequence[pa.Table], options: Mapping[str, Any]
) -> Widened:
    """Turn the values among the options into columns. `tables` are the `parts` in Arrow."""
    widened = Widened(list(tables), dict(options))
    for option in _VALUE_OPTIONS:
        if options.get(option) is None:
            continue
        names = []
        for item in _items(options[option], tables):
            if not _is_array(item):
                names.append(item)
                continue
            shares = zip(_for_each_table(option, item, parts), parts, strict=True)
            by_table = [_columns_of(option, values, part) for values, part in shares]
            if len(set(map(len, by_table))) > 1:
                raise UsageError(f"{option} has more columns for one part than for another.")
            for column in zip(*by_table, strict=True):
                names.append(_add_column(widened.tables, option, column))
        widened.options[option] = names
    return widened
