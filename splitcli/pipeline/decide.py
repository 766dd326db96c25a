"""From a table and a recipe to a plan, and the record of it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xxhash

from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import merged
from splitcli.columns.keys import draw_reader
from splitcli.engine import at_random
from splitcli.engine.plan import Plan
from splitcli.errors import InputError, quote
from splitcli.formats.table import Table
from splitcli.manifest import Manifest
from splitcli.pipeline.describe import describe
from splitcli.pipeline.duplicates import Duplicates
from splitcli.pipeline.facts import Facts
from splitcli.recipe import Recipe
from splitcli.route.order import Listed, Order, Shuffled

if TYPE_CHECKING:
    from splitcli.pipeline.extend import Extension


class Decision(NamedTuple):
    plan: Plan
    order: Order | None
    manifest: Manifest  # lacking only what concerns files


def decide(
    table: Table,
    recipe: Recipe,
    extension: "Extension | None" = None,
    after_scan: Callable[[], object] = lambda: None,
) -> Decision:
    facts, duplicates = Facts(table, recipe), Duplicates(table, recipe)
    keys = draw_reader(recipe.key, recipe.random_seed) if recipe.key else None
    facts.scan([duplicates.reader, keys, extension.reader if extension else None])
    after_scan()
    facts.read()
    repeats, kept = duplicates.first(facts.groups), None
    if extension:
        extension.match(facts, repeats)
    if recipe.duplicates == "drop" and repeats is not None:
        kept, repeats = np.equal(repeats, np.arange(table.rows, dtype=np.int32)), None
    if recipe.like_sklearn:
        from splitcli.pipeline.like_sklearn import like_sklearn

        plan = like_sklearn(table, recipe)
    elif recipe.by_time:
        plan = _by_time(facts, repeats, kept)
    else:
        rows = at_random.Rows(table.rows, facts.strata, merged(facts.groups, repeats))
        if keys:
            rows = rows._replace(
                draws=_checked(table, recipe, np.concatenate(keys.drain()), rows.first)
            )
        if extension:
            rows = rows._replace(pinned=extension.pinned(rows.first))
        choose = at_random.folds if recipe.has_folds else at_random.hold_out
        plan = (
            choose(recipe, rows) if kept is None else choose(recipe, rows.subset(kept)).over(kept)
        )
        facts.units = rows.first
    if extension:
        facts.notices += extension.notices
    order, plan.order = _order(recipe, plan), None
    return Decision(plan, order, describe(facts, plan))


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
            "use --extend, or for repeated rows give --duplicates drop."
        )
    return draws


def _order(recipe: Recipe, plan: Plan) -> Order | None:
    if recipe.row_order == "shuffle" and not recipe.like_sklearn:
        return Shuffled(recipe.random_seed)
    return None if recipe.row_order == "input" or plan.order is None else Listed(plan.order)
