"""From what is known of each row to a plan: the one place that calls the engine."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash

from splitcli.arrays.sorting import merged
from splitcli.arrays.types import Codes, Hashes, Mask, RowIds
from splitcli.columns.times import read_cutoff
from splitcli.engine.at_random import Rows, folds, hold_out
from splitcli.engine.by_time import Timeline, split_by_time
from splitcli.engine.plan import Plan
from splitcli.errors import InputError, quote
from splitcli.formats.table import Table
from splitcli.pipeline.scan import KeyColumns
from splitcli.recipe import Recipe
from splitcli.route.order import Listed, Order, Shuffled


class Units(NamedTuple):
    """Which rows must stay together. Each `RowIds` has the first row of each row's set."""

    first: RowIds | None  # by groups and copies together
    copies: RowIds | None
    kept: Mask | None  # with --duplicates drop, the first of each set of copies


def units_of(recipe: Recipe, groups: RowIds | None, copies: RowIds | None) -> Units:
    if recipe.duplicates == "drop" and copies is not None:
        return Units(groups, copies, copies == np.arange(len(copies), dtype=np.int32))
    return Units(merged(groups, copies), copies, None)


def assign_parts(
    table: Table, recipe: Recipe, keys: KeyColumns, units: Units, pinned: Codes | None
) -> Plan:
    """Give each row a part. `pinned` has the part that a row must keep, or a negative number."""
    if recipe.like_sklearn:
        from splitcli.pipeline.like_sklearn import like_sklearn  # scikit-learn is slow to import

        return like_sklearn(table, recipe)
    if keys.times and recipe.time:
        cutoffs = [read_cutoff(text, table, recipe.time, keys.times) for text in recipe.cutoff]
        per = keys.per.first if keys.per else None
        timeline = Timeline(keys.times, cutoffs, keys.label_ends, per, keys.groups, units.copies)
        if units.kept is None:
            return split_by_time(recipe, timeline)
        return split_by_time(recipe, timeline.subset(units.kept)).over(units.kept)

    if keys.draws is not None:
        _require_usable_keys(table, recipe, keys.draws, units.first)
    rows = Rows(table.rows, keys.strata, units.first, pinned, keys.draws)
    grouped = replace(recipe, group=tuple(column.name for column in keys.group_columns))
    draw = folds if recipe.has_folds else hold_out
    if units.kept is None:
        return draw(grouped, rows)
    return draw(grouped, rows.subset(units.kept)).over(units.kept)


def _require_usable_keys(table: Table, recipe: Recipe, draws: Hashes, first: RowIds | None) -> None:
    """Every row needs a --key, and rows that must stay together need the same one."""
    empty = draws == xxhash.xxh3_64_intdigest(b"", recipe.random_seed)
    if empty.any():
        where = table.locate(int(empty.argmax()))
        raise InputError(f"{where}: {quote(recipe.key)} is empty, and --key needs a value.")
    if first is not None and (parted := draws[first] != draws).any():
        row = int(parted.argmax())
        raise InputError(
            f"{table.locate(int(first[row]))} and {table.locate(row, short=True)} must stay "
            f"together, but differ in --key {quote(recipe.key)}. Use the group as the key, "
            "leave out --key, or say what to do with copies: --duplicates drop or spread."
        )


def row_order(recipe: Recipe, plan: Plan) -> Order | None:
    """The order to write rows in, or None for the input's."""
    if recipe.row_order == "shuffle" and not recipe.like_sklearn:
        return Shuffled(recipe.random_seed)
    if recipe.row_order == "input" or plan.order is None:
        return None
    return Listed(plan.order)
