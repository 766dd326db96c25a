"""Signs in a table's first rows that a split may not be what was meant."""

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import matches
from splitcli.columns.numbers import read_numbers
from splitcli.columns.profile import Profile
from splitcli.errors import listing
from splitcli.formats.base import Batch
from splitcli.formats.convert import text_fits
from splitcli.formats.table import Table
from splitcli.recipe import Recipe

_ROWS, _LEAST_ROWS, _MOST_COLUMNS = 1000, 30, 40  # that hints look at


def split_hints(table: Table, recipe: Recipe) -> list[str]:
    """The hints for a split's summary."""
    head = table.head
    if head is None or head.rows < _LEAST_ROWS:
        return []
    hints = []
    if with_label_lists(table, recipe) != recipe:
        name = recipe.target[0]
        hints.append(
            f"Hint: {name!r} looks like lists of labels. To balance each, add: --multilabel"
        )
    if names := _numbers_kept_as_text(head, recipe):
        hints.append(
            f"Hint: {listing(names)} stayed text, to keep cells such as NA, 007 or 1,5 as they "
            "are. Cast after loading, if you need to."
        )
    return hints


def with_label_lists(table: Table, recipe: Recipe) -> Recipe:
    """Add --multilabel if the first rows show that the target holds lists of labels."""
    if len(recipe.target) != 1 or recipe.multilabel or table.head is None:
        return recipe
    (name,) = recipe.target
    column = Profile.of(name, table.head.columns([name])[0][: 2 * _ROWS], table.expected_rows)
    if not column.filled or column.is_vector or column.mean_bytes > 200:
        return recipe
    if matches(column.values, r"\[[^{\[]*\]")[column.codes][~column.missing].all():
        return recipe.updated(multilabel=True)
    cells = [[label.strip() for label in cell.split(",")] for cell in column.values.to_pylist()]
    alone = {labels[0] for labels in cells if len(labels) == 1}
    listed = [label for labels in cells if len(labels) > 1 for label in labels]
    # Pairs of numbers could be decimal commas.
    could_be_decimals = max(map(len, cells)) == 2 and all(label.isdigit() for label in listed)
    if not listed or could_be_decimals or np.mean([label in alone for label in listed]) < 0.8:
        return recipe
    return recipe.updated(multilabel=True)


def _numbers_kept_as_text(head: Batch, recipe: Recipe) -> list[str]:
    """The columns of numbers that a conversion to a typed format leaves as text."""
    if recipe.format not in ("parquet", "jsonl", "json") or head.source.format not in (
        "csv",
        "tsv",
    ):
        return []
    names = head.source.names[:_MOST_COLUMNS]
    columns = [values[:_ROWS] for values in head.columns(names)]
    return [
        name
        for name, values, fit in zip(names, columns, text_fits(columns), strict=True)
        if fit.kind == pa.string()
        and not (read := read_numbers(values, recipe.decimal)).unread.any()
        if not read.missing.all()
    ]
