"""The scan: one pass over the table for the columns that decide a split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from splitcli.arrays.text import is_undecoded
from splitcli.arrays.types import Array, Hashes, RowIds
from splitcli.columns.held_out import HeldOut, HoldOutReader
from splitcli.columns.keys import (
    KeyColumn,
    case_notices,
    group_columns,
    groups_of,
    key_hash_reader,
    require_filled_groups,
)
from splitcli.columns.labels import (
    Labels,
    coded_columns,
    combined,
    label_kinds,
    label_reader,
    read_labels,
)
from splitcli.columns.multilabel import multilabel_reader, read_multilabels
from splitcli.columns.times import read_times, time_reader
from splitcli.engine.allocate import Strata
from splitcli.engine.timeline import Times
from splitcli.errors import InputError, Notice, UsageError, quote
from splitcli.formats.table import ColumnReducer, Table
from splitcli.inferred import Inferred, LabelKind
from splitcli.recipe import Recipe


@dataclass(frozen=True)
class KeyColumns:
    """What the columns that the options name say of each row. Arrays have shape (rows,)."""

    labels: Labels | None
    strata: Strata  # what to spread over the parts: the target, --balance, or nothing
    group_columns: Sequence[KeyColumn]
    groups: RowIds | None  # the first row of each row's group
    per: KeyColumn | None
    times: Times | None
    label_ends: Array | None  # in the ticks of `times`
    key_hashes: Hashes | None  # of --key
    held_out: HeldOut | None
    inferred: Inferred  # what was known, and how these columns were read
    notices: Sequence[Notice]

    def grouped_by(self, entities: Sequence[KeyColumn]) -> KeyColumns:
        """With the entities that the survey found, where the options name no group."""
        if not entities:
            return self
        return replace(self, group_columns=entities, groups=groups_of(entities))


def scan_key_columns(
    table: Table, recipe: Recipe, known: Inferred, others: Sequence[ColumnReducer[Any] | None] = ()
) -> KeyColumns:
    """Read the target, groups, time and key, and feed the `others` in the same pass."""
    target = _target_reader(recipe)
    balance = label_reader(recipe.balance) if recipe.balance else None
    grouping = group_columns(recipe.group, recipe.algorithm, table.columns)
    per = KeyColumn(recipe.per, recipe.algorithm) if recipe.per else None
    time_format = known.time_reading or recipe.time_format
    end_format = known.label_end_reading or recipe.time_format
    time = time_reader(recipe.time, time_format) if recipe.time else None
    label_end = time_reader(recipe.label_end, end_format) if recipe.label_end else None
    key = key_hash_reader(recipe.key, recipe.random_seed) if recipe.key else None
    keys = [column.reader for column in (*grouping, per) if column]
    held = HoldOutReader(table, recipe) if recipe.hold_out else None
    conditions = held.reader if held else None
    table.scan([target, balance, time, label_end, *keys, key, conditions, *others])
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")

    labels, strata, kinds = _read_strata(table, recipe, known, target, balance)
    groups = groups_of([column.read() for column in grouping])
    if groups is not None and recipe.algorithm > 1:
        require_filled_groups(table, grouping, groups)
    times = ends = None
    if time:
        times = read_times(table, time, time_format, recipe.decimal, recipe.algorithm)
    if times and label_end:
        # Dates that leave the order of day and month open take it from the time column.
        order = times.time_format if times.time_format.endswith("-first") else None
        ends = read_times(table, label_end, end_format or order, recipe.decimal, recipe.algorithm)
    inferred = msgspec.structs.replace(
        known,
        labels=kinds,
        time_reading=times.time_format if times else None,
        label_end_reading=ends.time_format if ends else None,
    )
    if recipe.in_order:
        times = Times(np.arange(1, table.rows + 1), None, "number")
    return KeyColumns(
        labels=labels,
        strata=strata,
        group_columns=grouping,
        groups=groups,
        per=per.read(empty_is_a_value=True) if per else None,
        times=times,
        label_ends=ends.in_ticks_of(times) if ends and times else None,
        key_hashes=np.concatenate(key.drain()) if key else None,
        held_out=held.read() if held else None,
        inferred=inferred,
        notices=_label_notices(recipe, labels) if labels else [],
    )


def _target_reader(recipe: Recipe) -> ColumnReducer[Any] | None:
    if not recipe.target:
        return None
    if recipe.multilabel:
        return multilabel_reader(recipe.target, recipe.label_sep)
    return label_reader(recipe.target)


def _read_strata(
    table: Table,
    recipe: Recipe,
    known: Inferred,
    target: ColumnReducer[Any] | None,
    balance: ColumnReducer[Any] | None,
) -> tuple[Labels | None, Strata, dict[str, LabelKind]]:
    """The target's classes, the strata to spread, and how each of their columns was read."""
    targets = coded_columns(target) if target and not recipe.multilabel else {}
    features = coded_columns(balance) if balance else {}
    kinds = label_kinds(table, targets | features, recipe, known.labels)
    if recipe.bins and {one.kind for one in kinds.values()} == {"text"}:
        raise UsageError("--bins has no effect: the column does not hold numbers.")
    labels = read_labels(table, targets, recipe, kinds) if targets else None
    if target and recipe.multilabel:
        labels = read_multilabels(table, target.drain())
    balanced = read_labels(table, features, recipe, kinds) if features else None
    spread = labels if recipe.stratified else None
    if spread and balanced and recipe.multilabel:
        strata = spread.strata._replace(parents=None).beside(balanced.strata)
    elif spread and balanced:
        strata = combined(spread, balanced).strata
    elif only := spread or balanced:
        strata = only.strata._replace(parents=None)
    else:
        strata = Strata.single(table.rows)
    return labels, strata, kinds


def _label_notices(recipe: Recipe, labels: Labels) -> list[Notice]:
    notices = case_notices(", ".join(recipe.target), labels.names)
    if is_undecoded(" ".join(labels.names)):
        example = quote(next(filter(is_undecoded, labels.names)))
        message = f"Some labels are not UTF-8, such as {example}. Give --encoding."
        notices.append(Notice("undecodable", message))
    return notices
