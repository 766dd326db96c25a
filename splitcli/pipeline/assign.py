"""From what is known of each row to a plan: the one place that calls the engine."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash

from splitcli.arrays.sorting import merge_components
from splitcli.arrays.types import Codes, Hashes, Mask, RowIds
from splitcli.columns.held_out import NOT_HELD
from splitcli.columns.times import read_cutoff
from splitcli.engine.allocate import UNPLACED
from splitcli.engine.at_random import Rows, folds, hold_out
from splitcli.engine.by_time import Timeline, split_by_time
from splitcli.engine.plan import DROPS, Plan
from splitcli.errors import InputError, Notice, quote
from splitcli.formats.table import Table
from splitcli.pipeline.scan import KeyColumns
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.sizes import codes_for_parts
from splitcli.write.order import Listed, Order, Shuffled
lazy from splitcli.pipeline.like_sklearn import like_sklearn


class Units(NamedTuple):
    """Which rows must stay together. Each `RowIds` has the first row of each row's set."""

    component_ids: RowIds | None  # by groups and copies together
    copies: RowIds | None
    kept: Mask | None  # with --duplicates drop, the first of each set of copies


def units_of(recipe: Recipe, groups: RowIds | None, copies: RowIds | None) -> Units:
    if recipe.duplicates == "drop" and copies is not None:
        return Units(groups, copies, copies == np.arange(len(copies), dtype=np.int32))
    return Units(merge_components(groups, copies), copies, None)


def assign_parts(
    table: Table, recipe: Recipe, keys: KeyColumns, units: Units, pinned: Codes | None
) -> Plan:
    """Give each row a part. `pinned` has the part that a row must keep, or a negative number."""
    if recipe.like_sklearn:
        return like_sklearn(table, recipe)
    if keys.key_hashes is not None:
        _require_usable_keys(table, recipe, keys.key_hashes, units.component_ids)
    if keys.held_out is None and units.kept is None:
        return _draw(table, recipe, keys, units, pinned, None)

    # Rows that are held out or dropped are settled, and the engine splits the rest.
    held = np.full(table.rows, NOT_HELD, np.int8)
    settled = np.zeros(table.rows, np.int8)
    if keys.held_out:
        held = keys.held_out.parts
        settled[_tied_to_held_out(held, units.component_ids)] = DROPS["held-out"]
    if units.kept is not None:
        settled[~units.kept] = DROPS["duplicate"]
    is_free = (held == NOT_HELD) & (settled == 0)
    if not is_free.any():
        raise InputError(
            "--hold-out leaves no row for train: every row matches, or is tied to one that does. "
            "If the rows are independent, give --independent."
        )
    plan = _draw(table, recipe, keys, units, pinned, is_free)
    if keys.held_out is None:
        return plan.over(is_free, settled, settled)
    return _with_held_parts(plan, recipe, keys, is_free, held, settled)


def _draw(
    table: Table,
    recipe: Recipe,
    keys: KeyColumns,
    units: Units,
    pinned: Codes | None,
    among: Mask | None,
) -> Plan:
    """The engine's plan for all rows, or for those flagged in `among`."""
    if keys.times:
        column = recipe.time or ""
        cutoffs = [read_cutoff(text, table, column, keys.times) for text in recipe.cutoff]
        per = keys.per.component_ids if keys.per else None
        timeline = Timeline(keys.times, cutoffs, keys.label_ends, per, keys.groups, units.copies)
        return split_by_time(recipe, timeline if among is None else timeline.subset(among))
    if pinned is not None and recipe.has_folds and recipe.hold_out:
        # A row that was held out, and no longer matches, is free.
        was_held = np.isin(pinned, list(_held_marks(recipe, recipe.folds or DEFAULT_FOLDS)))
        pinned = np.where(was_held, UNPLACED, pinned)
    rows = Rows(table.rows, keys.strata, units.component_ids, pinned, keys.key_hashes)
    grouped = replace(recipe, group=tuple(column.name for column in keys.group_columns))
    draw = folds if recipe.has_folds else hold_out
    return draw(grouped, rows if among is None else rows.subset(among))


def _held_marks(recipe: Recipe, folds: int) -> list[int]:
    marks = recipe.shared_marks(folds)
    return [marks[name] for name in recipe.held_parts]


def _tied_to_held_out(held: Codes, component_ids: RowIds | None) -> Mask:
    """The rows whose component has a row in a held-out part that was named before their own."""
    if component_ids is None:
        return np.zeros(len(held), bool)
    rank = held.astype(np.uint8)  # NOT_HELD comes last
    first_rank = rank.copy()
    np.minimum.at(first_rank, component_ids, rank)
    return np.asarray(first_rank[component_ids] < rank)


def _with_held_parts(
    plan: Plan, recipe: Recipe, keys: KeyColumns, is_free: Mask, held: Codes, drops: Codes
) -> Plan:
    """Widen the plan of the free rows to all. `drops` has a code of DROPS for a row, or 0."""
    code_of = codes_for_parts(recipe.part_names)
    parts = {name: code_of[name] for name in recipe.held_parts}
    codes = np.where(drops < 0, drops, np.array(list(parts.values()), np.int8)[held])
    marks: Codes = codes
    if plan.marks is not None:
        held_marks = np.array(_held_marks(recipe, plan.count), np.int16)
        marks = np.where(drops < 0, drops, held_marks[held])
    plan = plan.over(is_free, codes, marks).sharing(parts)
    if keys.times:
        plan.order = np.argsort(keys.times.values, kind="stable")
    if (tied := int(np.count_nonzero(drops == DROPS["held-out"]))) > np.count_nonzero(is_free):
        message = f"{tied:,} rows, most of the rest, are tied to a held-out row and dropped."
        plan.notices.append(Notice("most-dropped", message))
    return plan


def _require_usable_keys(
    table: Table, recipe: Recipe, key_hashes: Hashes, component_ids: RowIds | None
) -> None:
    """Every row needs a --key, and rows that must stay together need the same one."""
    empty = key_hashes == xxhash.xxh3_64_intdigest(b"", recipe.random_seed)
    if empty.any():
        where = table.locate(int(empty.argmax()))
        raise InputError(f"{where}: {quote(recipe.key)} is empty, and --key needs a value.")
    if component_ids is not None and (parted := key_hashes[component_ids] != key_hashes).any():
        row = int(parted.argmax())
        other = table.locate(int(component_ids[row]))
        raise InputError(
            f"{other} and {table.locate(row, short=True)} must stay "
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
