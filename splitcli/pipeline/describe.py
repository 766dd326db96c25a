"""A plan in numbers: the manifest, with warnings where the split falls short of what was asked."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import xxhash

from splitcli.arrays.sorting import row_slices, tally
from splitcli.arrays.types import Codes, Counts, Mask, RowIds
from splitcli.columns.labels import Labels
from splitcli.engine.plan import DROPS, Plan
from splitcli.engine.timeline import Times
from splitcli.errors import Notice, UsageError, counted, listing, quote
from splitcli.formats.table import Table
from splitcli.inferred import Inferred
from splitcli.manifest import (
    MANIFEST_VERSION,
    ClassCount,
    Manifest,
    PartRecord,
    Period,
    RecordedWarning,
    recorded_options,
)
from splitcli.parts import Part
from splitcli.pipeline.scan import KeyColumns
from splitcli.recipe import DEFAULT_FOLDS, MOST_FOLDS, Recipe
from splitcli.sizes import exact_rows
from splitcli.version import VERSION

_MOST_CLASS_COUNTS = 1_000_000  # beyond that, the manifest lists classes for the table alone


def count_groups(groups: RowIds, held: Mask | None = None) -> int:
    """The groups that have a row among those `held`. `groups` has each row's group's first row."""
    is_seen = np.zeros(len(groups), bool)
    is_seen[groups if held is None else groups[held]] = True
    return int(np.count_nonzero(is_seen))


def period_of(times: Times, held: Mask | None = None) -> Period:
    ends = []
    for rows in row_slices(len(times.values)):  # a slice at a time, to copy little
        values = times.values[rows] if held is None else times.values[rows].compress(held[rows])
        if len(values):
            ends += [values.min(), values.max()]
    return Period(times.show(min(ends)), times.show(max(ends)))


class _ClassCounter:
    """Counts the classes of each part in turn, and remembers which fall short."""

    def __init__(self, labels: Labels, rows: int) -> None:
        self.labels = labels
        self.order = labels.shown_order()
        self.names = [labels.names[at] for at in self.order.tolist()]
        self.totals = tally(labels.strata.ids, labels.strata.count)[self.order]
        self.fewest = np.full(len(self.names), rows)
        self.absent_from: dict[str, Mask] = {}  # by role, however many folds there are

    def add(self, part: Part, counts: Counts) -> None:
        role = f"some folds' {part.role}" if part.fold else part.role
        self.absent_from[role] = self.absent_from.get(role, False) | (counts == 0)
        self.fewest = np.minimum(self.fewest, counts)

    def by_name(self, counts: Counts, rows: int) -> dict[str, ClassCount]:
        shares = np.round(counts / rows, 6).tolist()
        return dict(
            zip(self.names, map(ClassCount, counts.tolist(), shares, strict=True), strict=True)
        )

    def notices(self, at_least: int | None, disjoint_parts: int) -> list[Notice]:
        notices = []
        is_continuous = self.labels.strata.along is not None
        for role, is_absent in self.absent_from.items():
            absent = [self.names[at] for at in np.flatnonzero(is_absent).tolist()]
            if absent and not is_continuous:
                subject = f"{counted(len(absent), 'class')} {'is' if len(absent) == 1 else 'are'}"
                message = f"{subject} absent from {role}: {listing(absent, 12)}."
                notices.append(Notice("class-absent", message))
        if at_least:
            is_short = (self.fewest < at_least) & (self.totals >= at_least * disjoint_parts)
            if short := [self.names[at] for at in np.flatnonzero(is_short)]:
                message = (
                    f"Some part has under {at_least:,} rows of {listing(short)}, because their "
                    "rows are not free to move."
                )
                notices.append(Notice("class-short", message))
        return notices


def describe(
    table: Table,
    recipe: Recipe,
    inferred: Inferred,
    keys: KeyColumns,
    plan: Plan,
    notices: Sequence[Notice],
    size_cause: Callable[[], str],
) -> Manifest:
    """The manifest of a plan, but for its files. `size_cause` says why a size might be missed."""
    classes = _ClassCounter(keys.labels, table.rows) if keys.labels else None
    parts: dict[str, PartRecord] = {}
    dropped: dict[str, int] = {}
    fingerprint = xxhash.xxh3_128()
    for each in plan.rounds():
        fingerprint.update(np.maximum(each.codes, -1).astype(np.int8, copy=False).data)
        names = {Part(name): code for name, code in each.parts.items()}
        if classes:
            counts = classes.labels.strata.table(
                each.codes, max(int(each.codes.max()), *names.values()) + 1
            )
        for name, code in names.items():
            parts[name] = record = _part_record(table, recipe, keys, name, each.codes == code)
            if classes:
                classes.add(name, counts[classes.order, code])
                if len(classes.names) * _part_count(recipe) <= _MOST_CLASS_COUNTS:
                    record.classes = classes.by_name(counts[classes.order, code], record.rows)
        if each.codes.min() < 0:
            dropped |= _dropped(recipe, next(iter(names)).fold, each.codes)

    names_groups = recipe.leave_one_out and keys.group_columns and recipe.algorithm > 1
    if names_groups and plan.marks is not None:
        _name_held_out_groups(table, keys, plan.marks, parts)
    notices = [*table.notices(), *notices, *plan.notices]
    notices += _missed_sizes(plan, parts, table.rows, size_cause)
    if classes:
        disjoint = sum(not Part(name).is_train_of_fold for name in parts) // (recipe.repeats or 1)
        notices += classes.notices(recipe.min_per_class, disjoint)
    return Manifest(
        manifest_version=MANIFEST_VERSION,
        splitcli_version=VERSION,
        algorithm_version=recipe.algorithm,
        command=recipe.command,
        seed=recipe.random_seed,
        ratios=_ratios(recipe, parts, table.rows - dropped.get("duplicate", 0)),
        options=recorded_options(recipe, inferred),
        inputs=[],
        rows=table.rows,
        classes=classes.by_name(classes.totals, table.rows) if classes else None,
        groups=None if keys.groups is None else count_groups(keys.groups),
        time=period_of(keys.times) if keys.times else None,
        parts={str(name): record for name, record in parts.items()},
        dropped=dropped,
        fingerprint=fingerprint.hexdigest(),
        warnings=[RecordedWarning(*notice) for notice in notices],
    )


def _name_held_out_groups(
    table: Table, keys: KeyColumns, marks: Codes, parts: Mapping[str, PartRecord]
) -> None:
    """Give each fold's val, in place, the group values of its first row."""
    numbers, rows = np.unique(marks, return_index=True)
    order = np.argsort(rows)
    columns = table.texts([column.name for column in keys.group_columns], rows[order])
    values = zip(*(column.to_pylist() for column in columns), strict=True)
    for number, cells in zip(numbers[order].tolist(), values, strict=True):
        if part := parts.get(Part.of_fold(number, "val")):
            part.held_out = ", ".join((cell or "").strip() for cell in cells)


def _part_count(recipe: Recipe) -> int:
    if recipe.leave_one_out:
        return 2 * MOST_FOLDS
    return 2 * (recipe.folds or DEFAULT_FOLDS) * (recipe.repeats or 1) if recipe.has_folds else 1


def _part_record(
    table: Table, recipe: Recipe, keys: KeyColumns, name: Part, held: Mask
) -> PartRecord:
    rows = int(np.count_nonzero(held))
    if not rows:
        raise UsageError(f"{name} would be empty. {_why_empty(recipe, name)}")
    return PartRecord(
        rows=rows,
        share=round(rows / table.rows, 6),
        groups=None if keys.groups is None else count_groups(keys.groups, held),
        time=period_of(keys.times, held) if keys.times else None,
        files=[],
    )


def _dropped(recipe: Recipe, fold: str | None, codes: Codes) -> dict[str, int]:
    """A round's dropped rows by reason. Copies that are dropped first belong to no one fold."""
    counts = {}
    for reason, code in DROPS.items():
        if rows := int(np.count_nonzero(codes == code)):
            is_shared = reason == "held-out" or (reason, recipe.duplicates) == ("duplicate", "drop")
            counts[str(Part.of(None if is_shared else fold, reason))] = rows
    return counts


def _why_empty(recipe: Recipe, name: str) -> str:
    if name in recipe.held_parts:
        return "Its rows, or rows that are tied to them, meet an earlier --hold-out too."
    if recipe.key:
        return "There are too few values of --key for these sizes."
    if recipe.by_time:
        return "All its rows are dropped: shorten --gap, or check --label-end and --window."
    return "There are too few rows or groups that are free to move."


def _ratios(recipe: Recipe, parts: Mapping[str, PartRecord], rows: int) -> dict[str, float]:
    """The shares that were asked for or, if the sizes weren't shares, those that came out."""
    sizes = recipe.part_sizes()
    are_shares = all(size.unit == "share" for size in sizes.values() if size)
    if recipe.has_folds or recipe.cutoff or recipe.hold_out or not are_shares:
        first_round = [name for name in map(Part, parts) if name.fold in (None, "fold-1")]
        return {name.role: parts[name].share for name in first_round}
    if recipe.like_sklearn and all(sizes.values()):
        return {name: round(float(size.amount), 6) for name, size in sizes.items() if size}
    shares = zip(sizes, exact_rows(sizes, rows), strict=True)
    return {name: round(float(exact / rows), 6) for name, exact in shares}


def _missed_sizes(
    plan: Plan, parts: Mapping[str, PartRecord], total: int, cause: Callable[[], str]
) -> list[Notice]:
    """A warning if some part misses its size by over 1% of all rows."""
    given = {name: part.rows for name, part in parts.items()} | plan.before_drops
    missed = [name for name, asked in plan.asked.items() if 100 * abs(given[name] - asked) > total]
    if not missed:
        return []
    sizes = [
        f"{name} has {counted(given[name], 'row')} ({100 * given[name] / total:.3g}%), "
        f"not {plan.asked[name]:,}"
        for name in missed[:3]
    ]
    if len(missed) > 3:
        sizes.append("and more")
    return [Notice("size-missed", f"{'; '.join(sizes)}. {cause()}")]


def why_sizes_give_way(
    table: Table, recipe: Recipe, keys: KeyColumns, units: RowIds | None, has_pins: bool
) -> str:
    if recipe.by_time:
        return "Rows of one instant stay together."
    if has_pins:
        return "Rows of the earlier split keep their parts."
    if units is None:
        return "Sizes give way to --min-per-class."
    sizes = np.bincount(units)
    row = int(sizes.argmax())
    largest = f"the set of repeats of {table.locate(row, short=True)}"
    if keys.group_columns:
        largest = f"group {quote(table.cell(keys.group_columns[0].name, row))}"
    rows = counted(int(sizes[row]), "row")
    return f"Rows that belong together stay so, and {largest} has {rows}."
