"""Hints that a split may not be what was meant, judged from the first rows."""

import itertools
import re
import shlex
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from splitcli.arrays.hashing import hash_values
from splitcli.arrays.text import as_text
from splitcli.columns.numbers import read_numbers
from splitcli.errors import InputError, listing
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.recipe import Recipe

_ROWS, _LEAST_ROWS, _MOST_COLUMNS = 1000, 30, 40
_ENTITY = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|speaker|author|student|member"
    r"|account|household|session|device|player|employee|animal|video)[\W_]?(id|no|nr|number|key|#)?"
)
_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(.*)|(\d\d)\.(\d\d)\.(\d{4})(.*)")


def _cells(values: pa.Array) -> list[str]:
    try:
        return [cell or "" for cell in as_text(values[:_ROWS]).to_pylist()]
    except InputError:  # no hint is worth a failure
        return [""]


def _head(table: Table) -> Batch | None:
    return table.head if table.head and table.head.rows >= _LEAST_ROWS else None


def _is_plain_shuffle(recipe: Recipe) -> bool:
    return not (recipe.by_time or recipe.group or recipe.key)


def _runs_in_time(cells: list[str]) -> bool:
    """Dates in order, as a log or a series has them. A date of birth is in no order."""
    dates = [_DATE.fullmatch(cell) for cell in cells]
    keys = [date.group(1, 2, 3, 4) if date[1] else date.group(7, 6, 5, 8) for date in dates if date]
    if len(keys) < len(cells) or len(set(keys)) < 10:
        return False
    steps = [(a < b) - (a > b) for a, b in itertools.pairwise(keys) if a != b]
    return abs(sum(steps)) >= 0.9 * len(steps)


def repeated_entity(table: Table, recipe: Recipe) -> str | None:
    """A column that is named like a patient or a user, and whose values repeat."""
    taken = (*recipe.target, *recipe.balance)
    names = [
        name for name in table.columns if _ENTITY.fullmatch(name.strip()) and name not in taken
    ]
    if not (names and _is_plain_shuffle(recipe) and (head := _head(table))):
        return None
    for name, values in zip(names, head.columns(names), strict=True):
        counts = np.unique(hash_values(values), return_counts=True)[1]
        if len(counts) >= 5 and counts[counts > 1].sum() >= head.rows / 2 > counts.max():
            return name
    return None


def _groups(table: Table, recipe: Recipe) -> str | None:
    if name := repeated_entity(table, recipe):
        return (
            f"Values of {name!r} repeat. To keep each in one part, add: --group {shlex.quote(name)}"
        )
    return None


def _series(table: Table, recipe: Recipe) -> str | None:
    if not (_is_plain_shuffle(recipe) and (head := _head(table))):
        return None
    names = [name for name in table.columns[:_MOST_COLUMNS] if name not in recipe.target]
    for name, values in zip(names, head.columns(names), strict=True):
        if _DATE.fullmatch(_cells(values[:1])[0]) and _runs_in_time(_cells(values)):
            source = str(table.files[0].origin) if len(table.files) == 1 else "INPUT"
            targets = [word for target in recipe.target[:1] for word in ("--target", target)]
            command = shlex.join(["splitcli", "timeseries", source, "--time", name, *targets])
            return f"This looks like a time series. To test on the future, run: {command}"
    return None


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
    from splitcli.formats.text_types import text_fits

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
    kind = _groups(table, recipe) or _series(table, recipe)
    return _shown(kind, _label_lists(table, recipe), _numbers_as_text(table, recipe))


def scaling_hints(table: Table, recipe: Recipe, scaled: Collection[str]) -> list[str]:
    entity = repeated_entity(table, recipe)
    return _shown(
        None if recipe.target else "No target is known. If one of these columns is, give --target.",
        f"If {entity!r} names groups, give --group to leave it as it is." * (entity in scaled),
    )


def _shown(*hints: str | None) -> list[str]:
    return [f"Hint: {hint}" for hint in hints if hint]
