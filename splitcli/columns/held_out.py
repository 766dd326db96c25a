"""Which rows meet the conditions of `--hold-out`."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from splitcli.arrays.interop import from_strings, keep, matches, to_numpy
from splitcli.arrays.text import MISSING, as_text, trimmed
from splitcli.arrays.types import Codes, Mask
from splitcli.columns.coded import Coded
from splitcli.columns.keys import name_words, normalised_text
from splitcli.columns.labels import coded_columns, label_reader
from splitcli.columns.names import find_column
from splitcli.columns.numbers import read_numbers
from splitcli.columns.time_parser import UnreadableTime, parse_times
from splitcli.columns.times import read_cutoff
from splitcli.conditions import Condition
from splitcli.errors import InputError, UsageError, listing, quote
from splitcli.formats.table import Table
from splitcli.recipe import Recipe

NOT_HELD = -1
_MOST_LISTED = 30
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CALENDAR_WORDS = {"year", "yr", "quarter", "month", "week", "day", "date", "time", "timestamp"}


class HeldOut(NamedTuple):
    parts: Codes  # int8 of shape (rows,): a position in `Recipe.held_parts`, or NOT_HELD
    is_by_time: bool  # whether a condition is on a time


class HoldOutReader:
    """Scan with `reader`, then call `read`."""

    def __init__(self, table: Table, recipe: Recipe) -> None:
        self.table, self.recipe = table, recipe
        self.conditions = [
            condition._replace(column=find_column(table, condition.column, "hold_out"))
            for condition in recipe.conditions
        ]
        self.reader = label_reader(list(dict.fromkeys(one.column for one in self.conditions)))
        self._compared_times = False

    def read(self) -> HeldOut:
        """A row that meets the conditions of two parts goes to the one that was named first."""
        cells = coded_columns(self.reader)
        parts = np.full(self.table.rows, NOT_HELD, np.int8)
        for at, part in enumerate(self.recipe.held_parts):
            own = [one for one in self.conditions if one.part == part]
            masks = [self._matching(one, cells[one.column]) for one in own]
            parts[_any_of(own, masks) & (parts == NOT_HELD)] = at
        names = {word for one in self.conditions for word in name_words(one.column)}
        return HeldOut(parts, self._compared_times or bool(names & _CALENDAR_WORDS))

    def _matching(self, condition: Condition, cells: Coded) -> Mask:
        if condition.operator == "=":
            return cells.expand(self._equal(condition, cells))
        is_met = self._compared(condition, cells)
        if not is_met.any():
            raise InputError(
                f"--hold-out: no row has {quote(condition.column)} {condition.operator} "
                f"{condition.values[0]}. Its values: {_some_values(cells)}."
            )
        return is_met

    def _equal(self, condition: Condition, cells: Coded) -> Mask:
        """For each of the cells' values, whether it is listed. They compare as groups do."""
        known, asked = map(normalised_text, (cells.values, from_strings(list(condition.values))))
        if not (is_known := to_numpy(pc.is_in(asked, known))).all():
            raise InputError(
                f"--hold-out: no row has {quote(condition.values[is_known.argmin()])} in "
                f"{quote(condition.column)}. Its values: {_some_values(cells)}."
            )
        return to_numpy(pc.is_in(known, asked))

    def _compared(self, condition: Condition, cells: Coded) -> Mask:
        """Compare numbers or else times. A row with no value meets no comparison."""
        compare, (bound,) = _COMPARISONS[condition.operator], condition.values
        numbers = read_numbers(cells.values, self.recipe.decimal)
        limit = read_numbers(from_strings([bound]))
        if not (numbers.unread.any() or limit.unread[0] or limit.missing[0]):
            return cells.expand(compare(numbers.values, limit.values[0]) & ~numbers.missing)

        text = as_text(cells.values)
        is_filled = ~matches(trimmed(text), MISSING)
        is_split_time = condition.column == self.recipe.time
        try:
            time_format = self.recipe.time_format if is_split_time else None
            times = parse_times(keep(text, is_filled), time_format, self.recipe.decimal)
        except UnreadableTime as fault:
            value = keep(text, is_filled)[int(fault.flagged.argmax())].as_py()
            raise InputError(
                f"--hold-out: {condition.operator} compares numbers or times, and {quote(value)} "
                f"in {quote(condition.column)} is neither. To list values: "
                f"{condition.column}=A,B"
            ) from None
        by_value = np.zeros(len(text), times.values.dtype)
        by_value[is_filled] = times.values
        times = times._replace(values=cells.expand(by_value))
        try:
            instant = read_cutoff(bound, self.table, condition.column, times)
        except UsageError as error:
            raise UsageError(str(error).replace("--cutoff", "--hold-out:", 1)) from None
        self._compared_times = True
        return np.asarray(compare(times.values, instant) & cells.expand(is_filled))


def _any_of(conditions: Sequence[Condition], masks: Sequence[Mask]) -> Mask:
    """The rows that meet any condition. Two bounds that enclose some rows are one range."""
    if len(conditions) == 2:
        (one, other), within = conditions, masks[0] & masks[1]
        signs = {one.operator[0], other.operator[0]}
        if one.column == other.column and signs == {"<", ">"} and within.any():
            return np.asarray(within)
    return np.asarray(np.any(masks, axis=0))


def _some_values(cells: Coded) -> str:
    """The distinct values in order or, if there are many, some that are spread over their range."""
    values = pc.unique(trimmed(cells.values)).sort()
    if not (numbers := read_numbers(values)).unread.any():
        values = values.take(np.argsort(numbers.floats()))
    if len(values) <= _MOST_LISTED:
        return listing(values.to_pylist(), _MOST_LISTED)
    spread = np.linspace(0, len(values) - 1, 12).astype(int)
    return f"{len(values):,}, such as {listing(values.take(spread).to_pylist(), len(spread))}"
