"""Fitting a scaler and an imputer on train, and applying them to cells."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from splitcli.arrays.interop import by_stacks, keep, matches, present, to_arrow
from splitcli.arrays.text import MISSING, as_written
from splitcli.arrays.types import Array
from splitcli.columns.names import compared_columns, find_columns
from splitcli.columns.numbers import float_blocks, read_floats
from splitcli.columns.profile import Profile, profiles, sample_size
from splitcli.columns.time_parser import try_parse_times
from splitcli.engine.seeded import sample_of
from splitcli.errors import InputError, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.formats.writing import Columns
from splitcli.pipeline.stored import Parts
from splitcli.recipe import Recipe
from splitcli.survey.entities import name_rank

Fitted = dict[str, dict[str, float]]


class Scaling(NamedTuple):
    method: str = "standard"
    impute: str | None = None
    column: list[str] | None = None


def choose_columns(parts: Parts, train: Array, recipe: Recipe, scaling: Scaling) -> dict[str, str]:
    """The columns to scale, each with its decimal mark."""
    table, left_out = parts.table, {*recipe.key_columns, parts.mark}
    asked = [name for each in scaling.column or () for name in find_columns(table, each, "column")]
    rest = [name for name in compared_columns(table.columns, recipe.ignore) if name not in left_out]
    names = list(dict.fromkeys(asked)) or rest
    sample = train[sample_of(len(train), sample_size(table), seed=0)]
    columns = profiles(table, names, sample).values() if names else ()
    if not (chosen := {one.name: one.decimal for one in columns if asked or _is_quantity(one)}):
        raise InputError(f"{table.name} has no numeric features to scale. Name some with --column.")
    return chosen


def _is_quantity(column: Profile) -> bool:
    is_numeric = column.is_feature and column.numbers is not None
    if not is_numeric or name_rank(column) is not None or _holds_dates(column):
        return False
    return not matches(column.values, r"0\d+").any()  # such as postal codes


def _holds_dates(column: Profile) -> bool:
    """Whether its numbers spell dates, such as 20220101."""
    filled = keep(column.values, ~matches(column.values, MISSING))
    return bool(matches(filled, r"\d{8}|\d{12}|\d{14}").all() and try_parse_times(filled))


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


def _scaled(values: Array, numbers: Mapping[str, float]) -> Array:
    if "mean" in numbers:
        return (values - numbers["mean"]) / numbers["std"]
    if "min" in numbers:
        return (values - numbers["min"]) / (numbers["max"] - numbers["min"] or 1)
    return values


def transformed(
    fitted: Fitted, decimals: Mapping[str, str], batch: Batch, first_row: int
) -> Columns:
    """Missing values that are not filled stay as they were."""
    names, marks = list(fitted), [decimals[name] for name in fitted]
    cells, columns = batch.columns(names), []
    for name, old, floats, faults in zip(names, cells, *read_floats(cells, marks), strict=True):
        if faults.any():
            raise NotANumber(first_row + int(faults.argmax()), name)
        numbers, is_missing = fitted[name], np.isnan(floats)
        values = _scaled(np.where(is_missing, numbers.get("fill", np.nan), floats), numbers)
        is_changed = ~np.isnan(values)
        if name in batch.source.types:
            is_changed |= present(old)
        elif numbers.keys() == {"fill"}:
            is_changed &= is_missing
        columns.append(to_arrow(values, is_changed))
    if "," in decimals.values() and not batch.source.types:
        columns = by_stacks(lambda new, _: pc.replace_substring(as_written(new), ".", ","), columns)
    return dict(zip(names, columns, strict=True))
