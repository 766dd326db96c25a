"""Hints that a split may not be what was meant, judged from the first rows."""

import pyarrow as pa

from splitcli.arrays.text import as_text
from splitcli.columns.numbers import read_numbers
from splitcli.errors import InputError, listing
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.recipe import Recipe

_ROWS, _LEAST_ROWS, _MOST_COLUMNS = 1000, 30, 40


def _cells(values: pa.Array) -> list[str]:
    try:
        return [cell or "" for cell in as_text(values[:_ROWS]).to_pylist()]
    except InputError:  # no hint is worth a failure
        return [""]


def _head(table: Table) -> Batch | None:
    return table.head if table.head and table.head.rows >= _LEAST_ROWS else None


def _label_lists(table: Table, recipe: Recipe) -> str | None:
    """Labels that also occur alone, so they are not the halves of a decimal."""
    if len(recipe.target) != 1 or recipe.multilabel or not (head := _head(table)):
        return None
    lists = [cell.split(",") for cell in set(_cells(head.columns(recipe.target)[0]))]
    alone = {labels[0].strip() for labels in lists if len(labels) == 1}
    joined = [label.strip() for labels in lists if len(labels) > 1 for label in labels]
    if max(map(len, lists)) < 3 or sum(label in alone for label in joined) < 0.8 * len(joined):
        return None
    return f"{recipe.target[0]!r} looks like lists of labels. To balance each, add: --multilabel"


def _numbers_as_text(table: Table, recipe: Recipe) -> str | None:
    head = _head(table) if recipe.format in ("parquet", "jsonl") else None
    if head is None or head.source.format not in ("csv", "tsv"):
        return None
    from splitcli.formats.convert import text_fits

    names = head.source.names[:_MOST_COLUMNS]
    columns = [values[:_ROWS] for values in head.columns(names)]
    kept = [
        name
        for name, values, fit in zip(names, columns, text_fits(columns), strict=True)
        if fit.kind == pa.string()
        and not (read := read_numbers(values, recipe.decimal)).unread.any()
        if not read.missing.all()
    ]
    told = "to keep cells such as NA, 007 or 1,5 as they are. Cast after loading, if you need to."
    return f"{listing(kept)} stayed text, {told}" if kept else None


def split_hints(table: Table, recipe: Recipe) -> list[str]:
    return _shown(_label_lists(table, recipe), _numbers_as_text(table, recipe))


def scaling_hints(recipe: Recipe) -> list[str]:
    return _shown(
        None if recipe.target else "No target is known. If one of these columns is, give --target."
    )


def _shown(*hints: str | None) -> list[str]:
    return [f"Hint: {hint}" for hint in hints if hint]
