"""What the key columns say about each row, gathered in one scan."""

from collections.abc import Sequence
from typing import Any

from splitcli.arrays.text import is_undecoded
from splitcli.arrays.types import Array
from splitcli.columns.keys import (
    KeyColumn,
    case_notices,
    group_columns,
    groups_of,
    require_filled_groups,
)
from splitcli.columns.labels import Labels, coded_columns, combined, label_reader, read_labels
from splitcli.engine.allocate import Strata
from splitcli.engine.timeline import Times
from splitcli.errors import InputError, Notice, UsageError, quote
from splitcli.formats.table import Reader, Table
from splitcli.recipe import Recipe


class Facts:
    """Made before the scan, which needs its `readers`. `read` then fills in the rest."""

    labels: Labels | None = None
    strata: Strata
    groups: Array | None = None  # each row's first in its group
    units: Array | None = None  # the same for groups and repeats together, once a split knows
    has_pins = False
    times: Times | None = None
    label_ends: Array | None = None

    def __init__(self, table: Table, recipe: Recipe) -> None:
        self.table, self.recipe = table, recipe
        self.notices: list[Notice] = []
        self.group_columns = group_columns(recipe.group, recipe.algorithm)
        self.per = KeyColumn(recipe.per, recipe.algorithm) if recipe.per else None
        self._readers: dict[str, Reader[Any]] = {}
        if recipe.multilabel and recipe.target:
            from splitcli.columns.multilabel import multilabel_reader

            self._readers["target"] = multilabel_reader(recipe.target, recipe.label_sep)
        elif recipe.target:
            self._readers["target"] = label_reader(recipe.target)
        if recipe.balance:
            self._readers["balance"] = label_reader(recipe.balance)
        for option in ("time", "label_end"):
            if column := getattr(recipe, option):
                from splitcli.columns.times import time_reader

                self._readers[option] = time_reader(column, self._time_reading(option))

    def scan(self, others: Sequence[Reader[Any] | None] = ()) -> None:
        keys = [column.reader for column in (*self.group_columns, self.per) if column]
        self.table.scan([*self._readers.values(), *keys, *others])
        if not self.table.rows:
            raise InputError(f"{self.table.name} has no rows.")

    def _time_reading(self, option: str) -> str | None:
        settled: str | None = self.recipe.inferred.get(f"{option}_reading")
        return settled or self.recipe.time_format

    def read(self) -> None:
        self._read_labels()
        kinds = [column["kind"] for column in self.recipe.inferred.get("labels", {}).values()]
        if self.recipe.bins and set(kinds) == {"text"}:
            raise UsageError("--bins has no effect: the column does not hold numbers.")
        self.groups = groups_of([column.read() for column in self.group_columns])
        if self.groups is not None and self.recipe.algorithm > 1:
            require_filled_groups(self.table, self.group_columns, self.groups)
        if self.per:
            self.per.read(empty_is_a_value=True)
        if "time" in self._readers:
            self.times = self._read_times("time", self._time_reading("time"))
        if self.times and "label_end" in self._readers:
            # Dates that leave the order open take it from the time column.
            order = self.times.reading if self.times.reading.endswith("-first") else None
            ends = self._read_times("label_end", self._time_reading("label_end") or order)
            self.label_ends = ends.in_ticks_of(self.times)

    def add_entities(self, entities: Sequence[KeyColumn]) -> None:
        """Group by columns that the survey found, where the options name none."""
        if entities:
            self.group_columns, self.groups = list(entities), groups_of(entities)

    def _read_times(self, option: str, reading: str | None) -> Times:
        from splitcli.columns.times import read_times

        times = read_times(
            self.table, self._readers[option], reading, self.recipe.decimal, self.recipe.algorithm
        )
        self.recipe.inferred[f"{option}_reading"] = times.reading
        return times

    def _read_labels(self) -> None:
        table, recipe, readers = self.table, self.recipe, self._readers
        if "target" in readers and recipe.multilabel:
            from splitcli.columns.multilabel import read_multilabels

            self.labels = read_multilabels(table, readers["target"].drain())
        elif "target" in readers:
            self.labels = read_labels(table, coded_columns(readers["target"]), recipe)
        if self.labels:
            self.notices += case_notices(", ".join(recipe.target), self.labels.names)
            if is_undecoded(" ".join(self.labels.names)):
                example = quote(next(filter(is_undecoded, self.labels.names)))
                message = f"Some labels are not UTF-8, such as {example}. Give --encoding."
                self.notices.append(Notice("undecodable", message))
        spread = self.labels if recipe.stratified else None
        self.strata = spread.strata._replace(parents=None) if spread else Strata.single(table.rows)
        if "balance" in readers:
            extra = read_labels(table, coded_columns(readers["balance"]), recipe)
            if spread is None:
                self.strata = extra.strata._replace(parents=None)
            elif recipe.multilabel:
                self.strata = spread.strata.beside(extra.strata)
            else:
                self.strata = combined(spread, extra).strata
