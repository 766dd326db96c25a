"""From a table and a recipe to a plan, and the record of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash

from splitcli.arrays.sorting import merged
from splitcli.arrays.types import Array
from splitcli.columns.keys import draw_reader
from splitcli.engine import at_random
from splitcli.engine.plan import Plan
from splitcli.errors import InputError, quote
from splitcli.formats.table import Table
from splitcli.manifest import Manifest, recipe_of
from splitcli.pipeline.dependence import DependenceSearch, recorded_rules
from splitcli.pipeline.describe import describe
from splitcli.pipeline.extend import Extension, Pins, find_pins, row_counts
from splitcli.pipeline.facts import Facts
from splitcli.recipe import Recipe
from splitcli.route.order import Listed, Order, Shuffled


class Decision(NamedTuple):
    plan: Plan
    order: Order | None
    manifest: Manifest  # lacking only what concerns files
    pins: Pins | None
    remarks: list[str]  # for the summary


def decide(
    table: Table,
    recipe: Recipe,
    extension: Extension | None = None,
    after_scan: Callable[[], object] = lambda: None,
) -> Decision:
    facts, search = Facts(table, recipe), DependenceSearch(table, recipe)
    keys = draw_reader(recipe.key, recipe.random_seed) if recipe.key else None
    facts.scan([search.reader, keys])
    after_scan()
    facts.read()
    times = facts.times.values if facts.times else None
    dependence = search.find(facts.groups, times, _previous_entities(extension))
    facts.add_entities(dependence.entities)
    facts.notices += dependence.notices
    remarks, copies, kept, pins = list(dependence.remarks), dependence.copies, None, None
    if recipe.duplicates == "drop" and copies is not None:
        kept = np.equal(copies, np.arange(table.rows, dtype=np.int32))
    units = facts.groups if kept is not None else merged(facts.groups, copies)
    if extension:
        dropped = None if kept is None else copies
        pins = find_pins(extension, search.survey, facts.group_columns, units, dropped)
        facts.has_pins = bool(extension.previous)
        facts.notices += pins.notices
        remarks += [row_counts(pins.match)] if pins.match else []
    if recipe.like_sklearn:
        from splitcli.pipeline.like_sklearn import like_sklearn

        plan = like_sklearn(table, recipe)
    elif recipe.by_time:
        plan = _by_time(facts, copies if kept is None else None, kept)
    else:
        rows = at_random.Rows(table.rows, facts.strata, units, pins.parts if pins else None)
        if keys:
            draws = _checked(table, recipe, np.concatenate(keys.drain()), rows.first)
            rows = rows._replace(draws=draws)
        grouped = replace(recipe, group=tuple(column.name for column in facts.group_columns))
        choose = at_random.folds if recipe.has_folds else at_random.hold_out
        plan = (
            choose(grouped, rows) if kept is None else choose(grouped, rows.subset(kept)).over(kept)
        )
        facts.units = rows.first
    order, plan.order = _order(recipe, plan), None
    return Decision(plan, order, describe(facts, plan), pins, remarks)


def _previous_entities(extension: Extension | None) -> tuple[str, ...]:
    if extension is None or not extension.previous:
        return ()
    rules = recorded_rules(recipe_of(extension.previous[0].manifest))
    return rules.entities if rules else ()


def _by_time(facts: Facts, repeats: Array | None, kept: Array | None) -> Plan:
    from splitcli.columns.times import read_cutoff
    from splitcli.engine.by_time import Timeline, split_by_time

    recipe, times = facts.recipe, facts.times
    assert times and recipe.time
    cutoffs = [read_cutoff(text, facts.table, recipe.time, times) for text in recipe.cutoff]
    per = facts.per.first if facts.per else None
    rows = Timeline(times, cutoffs, facts.label_ends, per, facts.groups, repeats)
    if kept is None:
        return split_by_time(recipe, rows)
    return split_by_time(recipe, rows.subset(kept)).over(kept)


def _checked(table: Table, recipe: Recipe, draws: Array, first: Array | None) -> Array:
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
    return draws


def _order(recipe: Recipe, plan: Plan) -> Order | None:
    if recipe.row_order == "shuffle" and not recipe.like_sklearn:
        return Shuffled(recipe.random_seed)
    return None if recipe.row_order == "input" or plan.order is None else Listed(plan.order)
