"""Hints that a shuffled split may be the wrong kind, judged from the first rows."""

import itertools
import re
import shlex

import numpy as np

from splitcli.arrays.bridge import encode
from splitcli.arrays.text import as_text
from splitcli.formats.table import Table
from splitcli.recipe import Recipe

_ROWS, _LEAST_ROWS, _MOST_COLUMNS = 1000, 30, 40
_ENTITY = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|speaker|author|student|member"
    r"|account|household|session|device|player|employee|animal|video)[\W_]?(id|no|nr|number|key|#)?"
)
_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)(.*)|(\d\d)\.(\d\d)\.(\d{4})(.*)")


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
    if recipe.by_time or recipe.group or recipe.key:
        return None
    taken = (*recipe.target, *recipe.balance)
    names = [
        name for name in table.columns if _ENTITY.fullmatch(name.strip()) and name not in taken
    ]
    if not names or (head := table.head) is None or head.rows < _LEAST_ROWS:
        return None
    for name, values in zip(names, head.columns(names), strict=True):
        counts = np.bincount(encode(as_text(values))[0])
        if len(counts) >= 5 and counts[counts > 1].sum() >= head.rows / 2 > counts.max():
            return name
    return None


def hints(table: Table, recipe: Recipe) -> list[str]:
    if name := repeated_entity(table, recipe):
        return [
            f"Values of {name!r} repeat. To keep each in one part, add: --group {shlex.quote(name)}"
        ]
    head = None if recipe.by_time or recipe.group or recipe.key else table.head
    if head is None or head.rows < _LEAST_ROWS:
        return []
    names = [name for name in table.columns[:_MOST_COLUMNS] if name not in recipe.target]
    for name, values in zip(names, head.columns(names), strict=True):
        if _DATE.fullmatch(as_text(values[:1])[0].as_py() or "") and _runs_in_time(
            [cell or "" for cell in as_text(values[:_ROWS]).to_pylist()]
        ):
            source = shlex.quote(str(table.files[0].origin)) if len(table.files) == 1 else "INPUT"
            command = f"splitcli timeseries {source} --time {shlex.quote(name)}"
            return [f"This looks like a time series. To test on the future, run: {command}"]
    return []
