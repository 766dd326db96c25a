"""Targets: classes, continuous values in bins, and combinations of columns."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from splitcli.arrays.interop import encode, narrowed, present, take, to_arrow, to_numpy
from splitcli.arrays.sorting import run_starts, tally
from splitcli.arrays.text import trimmed
from splitcli.arrays.types import Array
from splitcli.columns.coded import Coded, CodedBatch, coded_column, one_spelling
from splitcli.columns.numbers import MOST_NUMERIC_CLASSES, Numbers, read_numbers, spell
from splitcli.engine.allocate import Strata
from splitcli.errors import InputError, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table
from splitcli.inferred import LabelKind
from splitcli.recipe import Recipe

REPORTED_BINS = 10


class Labels(NamedTuple):
    """Each row's class, and the classes' names."""

    strata: Strata  # numbered by first appearance, so that spelling changes no split
    names: list[str]
    rank: Array | None = None  # for numbers: what the classes are shown in order of

    def shown_order(self) -> Array:
        """The classes from the smallest number up or, for text, from the largest class down."""
        totals = tally(self.strata.ids, self.strata.count)
        return np.argsort(-totals if self.rank is None else self.rank, kind="stable")


def _coded(names: Sequence[str], batch: Batch) -> list[CodedBatch]:
    return [coded_column(batch, name) for name in names]


def label_reader(names: Sequence[str]) -> ColumnReducer[list[CodedBatch]]:
    return ColumnReducer(names, partial(_coded, names))


def coded_columns(reader: ColumnReducer[list[CodedBatch]]) -> dict[str, Coded]:
    by_column = zip(*reader.drain(), strict=True)
    return dict(zip(reader.columns, map(Coded, by_column), strict=True))


def label_kinds(
    table: Table, columns: dict[str, Coded], recipe: Recipe, known: Mapping[str, LabelKind]
) -> dict[str, LabelKind]:
    """Whether each column holds text, numeric classes or continuous values, if not `known`."""
    kinds = {}
    for name, coded in columns.items():
        if name in known:
            kinds[name] = known[name]
            continue
        numbers = read_numbers(coded.values, recipe.decimal, name)
        kind = _kind(table, name, coded, numbers, recipe.bins)
        kinds[name] = LabelKind(kind, "," if numbers.decimal == "," else None)
    return kinds


def read_labels(
    table: Table, columns: dict[str, Coded], recipe: Recipe, kinds: Mapping[str, LabelKind]
) -> Labels:
    """Each row's class: its value in one column, or its combination of values in several."""
    labels = [
        _read_column(table, name, coded, recipe, kinds[name]) for name, coded in columns.items()
    ]
    if len(labels) > 1:
        labels = [each._replace(names=list(map(_unmistakable, each.names))) for each in labels]
    result = labels[0]
    for other in labels[1:]:
        result = combined(result, other)
    return result


def _unmistakable(name: str) -> str:
    """Quote a name that could be misread once several are joined by a bar."""
    return json.dumps(name, ensure_ascii=False) if "|" in name or '"' in name else name


def combined(first: Labels, second: Labels) -> Labels:
    """Each pair of classes that occurs. Its parent is the first of the two."""
    width = second.strata.count
    codes, pairs = encode(to_arrow(first.strata.ids.astype(np.int64) * width + second.strata.ids))
    left, right = np.divmod(to_numpy(pairs), width)
    names = [f"{first.names[a]} | {second.names[b]}" for a, b in zip(left, right, strict=True)]
    along = second.strata.along if first.strata.along is None else first.strata.along
    return Labels(Strata(len(names), narrowed(codes, len(names)), along=along, parents=left), names)


def _read_column(
    table: Table, name: str, coded: Coded, recipe: Recipe, read_as: LabelKind
) -> Labels:
    numbers = None
    if read_as.kind != "text":
        numbers = read_numbers(coded.values, recipe.decimal or read_as.decimal, name)
    if numbers is None or numbers.unread.any():
        codes, names = encode(one_spelling(table, trimmed(coded.values)))
        return Labels(
            Strata(len(names), coded.expand(narrowed(codes, len(names)))), names.to_pylist()
        )
    if read_as.kind == "continuous":
        return _binned(coded, numbers, recipe.bins or REPORTED_BINS)
    codes, values = encode(to_arrow(numbers.values + 0, ~numbers.missing))
    spelled = ["" if value is None else spell(value) for value in values.to_pylist()]
    strata = Strata(len(spelled), coded.expand(narrowed(codes, len(spelled))))
    return Labels(strata, spelled, np.where(present(values), to_numpy(values), np.inf))


def _kind(
    table: Table, name: str, coded: Coded, numbers: Numbers, bins: int | None
) -> Literal["text", "classes", "continuous"]:
    read = np.sort(numbers.values[~numbers.missing & ~numbers.unread])
    distinct = read[run_starts(read)]
    if numbers.unread.any() or not len(distinct):
        words = len(encode(take(coded.values, np.flatnonzero(numbers.unread)))[1])
        is_dirty = len(distinct) > MOST_NUMERIC_CLASSES and 0 < 20 * words <= len(distinct)
        if is_dirty and bins != 0:
            row = coded.first_row(numbers.unread)
            raise InputError(
                f"{table.locate(row)}: {quote(table.cell(name, row))} is not a number, but the "
                f"rest of {quote(name)} is. Mend it, or give --bins 0 to make each value a class."
            )
        return "text"
    if bins is not None:
        return "continuous" if bins else "classes"
    # A few decimals that hardly repeat are measurements in a small table, and not classes.
    if (distinct != np.floor(distinct)).any() and 2 * len(distinct) > coded.rows:
        return "continuous"
    are_codes = (
        distinct[0] >= 0
        and (distinct == np.floor(distinct)).all()
        and len(distinct) >= 0.9 * (float(distinct[-1]) + (distinct[0] == 0))
        and coded.rows >= 5 * len(distinct)
    )
    return "classes" if len(distinct) <= MOST_NUMERIC_CLASSES or are_codes else "continuous"


def _binned(coded: Coded, numbers: Numbers, bins: int) -> Labels:
    """Quantile bins as classes, with a last one for missing values."""
    values = coded.expand(numbers.values)
    ordered = np.sort(values[~coded.expand(numbers.missing)])
    bins = min(bins, len(ordered))
    tops = np.unique(ordered[(len(ordered) - 1) * np.arange(1, bins + 1) // bins])
    bottoms = ordered[np.r_[0, np.searchsorted(ordered, tops[:-1], "right")]]
    names = [
        spell(low) if low == high else f"[{spell(low)}, {spell(high)}]"
        for low, high in zip(bottoms.tolist(), tops.tolist(), strict=True)
    ]
    by_value = np.where(numbers.missing, len(tops), np.searchsorted(tops, numbers.values))
    codes, seen = encode(to_arrow(by_value))
    rank = to_numpy(seen)
    strata = Strata(len(rank), coded.expand(narrowed(codes, len(rank))), along=values)
    names.append("")
    return Labels(strata, [names[at] for at in rank], rank)
