"""Warnings about where a split falls short of what was asked."""

import numpy as np

from splitcli.arrays.types import Array
from splitcli.engine.plan import Plan
from splitcli.errors import Notice, counted, listing, quote
from splitcli.pipeline.facts import Facts


def missed_sizes(facts: Facts, plan: Plan, rows: dict[str, int]) -> list[Notice]:
    total, given, recipe = facts.table.rows, {**rows, **plan.before_drops}, facts.recipe
    missed = [name for name, asked in plan.asked.items() if 100 * abs(given[name] - asked) > total]
    if not missed:
        return []
    sizes = "; ".join(
        f"{name} has {counted(given[name], 'row')} ({100 * given[name] / total:.3g}%), "
        f"not {plan.asked[name]:,}"
        for name in missed[:3]
    )
    if recipe.by_time:
        cause = "Rows of one instant stay together."
    elif facts.has_pins:
        cause = "Rows of the earlier split keep their parts."
    elif facts.units is None:
        cause = "Sizes give way to --min-per-class."
    else:
        weights = np.bincount(facts.units)
        row = int(weights.argmax())
        what = f"the set of repeats of {facts.table.locate(row, short=True)}"
        if facts.group_columns:
            what = f"group {quote(facts.table.cell(facts.group_columns[0].name, row))}"
        cause = f"Rows that belong together stay so, and {what} has {counted(weights[row], 'row')}."
    return [Notice("size-missed", f"{sizes}{'; and more' * (len(missed) > 3)}. {cause}")]


def short_classes(
    names: list[str], fewest: Array, totals: Array, at_least: int, parts: int
) -> list[Notice]:
    """Classes that have the rows for --min-per-class, and yet fall short in some part."""
    if not len(short := np.flatnonzero((fewest < at_least) & (totals >= at_least * parts))):
        return []
    message = (
        f"Some part has under {at_least:,} rows of {listing(names[at] for at in short)}, "
        "because their rows are not free to move."
    )
    return [Notice("class-short", message)]


def absent_classes(names: list[str], absences: dict[str, Array]) -> list[Notice]:
    """One warning for each role, however many folds there are."""
    by_role: dict[str, Array] = {}
    for part, absent in absences.items():
        role = f"some folds' {part.rpartition('/')[2]}" if "/" in part else part
        by_role[role] = by_role.get(role, False) | absent
    notices = []
    for role, absent in by_role.items():
        if classes := [names[at] for at in np.flatnonzero(absent).tolist()]:
            subject = f"{counted(len(classes), 'class')} {'is' if len(classes) == 1 else 'are'}"
            message = f"{subject} absent from {role}: {listing(classes, 12)}."
            notices.append(Notice("class-absent", message))
    return notices
