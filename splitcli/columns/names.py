"""Finding the columns that options name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any
from unicodedata import normalize

from splitcli.arrays.text import is_undecoded
from splitcli.columns.times import time_expression
from splitcli.errors import UsageError, listing, quote
from splitcli.expressions import Argument, Call, parse_call
from splitcli.formats.table import Table
from splitcli.options import flag
from splitcli.recipe import COLUMN_OPTIONS, Recipe


def _folded(name: str) -> str:
    return normalize("NFKC", name).strip().casefold()


def find_columns(table: Table, asked: str, option: str) -> list[str]:
    """The column of that name, whatever its case or outer spaces, or all that fit a pattern."""
    names = table.columns
    found = [name for name in names if name == asked]
    found = found or [name for name in names if _folded(name) == _folded(asked)]
    written = table.sources[0].written_names
    twins = [at for at, name in enumerate(written) if found and _folded(name) == _folded(asked)]
    if len(found) > 1 or sum(written[at] == written[twins[0]] for at in twins) > 1:
        raise UsageError(
            f"{flag(option)} {quote(asked)} fits several columns of {table.name}: "
            f"{listing(written[at] for at in twins)}. Pick one by its position: "
            f"{listing(f'#{at + 1}' for at in twins)}."
        )
    call = parse_call(asked)
    if not found and call and call.function == "time" and len(call.arguments) > 1:
        return [_time_of(table, call, option)]
    found = found or [name for name in names if fnmatchcase(_folded(name), _folded(asked))]
    if not found and (position := re.fullmatch(r"#(\d+)", asked)):
        found = names[max(0, int(position[1]) - 1) : int(position[1])]
    if found:
        return found
    from difflib import SequenceMatcher

    def distance(name: str) -> float:
        return -SequenceMatcher(None, _folded(name)[:80], _folded(asked)[:80]).ratio()

    nearest = sorted(names[:5000], key=distance) + names[5000:]
    advice = ""
    if any(map(is_undecoded, names)):
        advice = " Some names are not UTF-8: give --encoding."
    if len(names) == 1 and not table.sources[0].types:
        advice += " If there should be more than one, give --delimiter or --skip-rows."
    raise UsageError(
        f"{flag(option)} {quote(asked)} is not a column of {table.name}. "
        f"Its columns: {listing(nearest, 30)}.{advice}"
    )


def find_column(table: Table, asked: str, option: str) -> str:
    """Like `find_columns`, where only one may fit."""
    found, *more = find_columns(table, asked, option)
    if more:
        raise UsageError(f"{flag(option)} takes one column, and {quote(asked)} fits more.")
    return found


def _time_of(table: Table, call: Call, option: str) -> str:
    """The derived column for a time in several columns, with their real names."""
    arguments = []
    for keyword, value in call.arguments:
        if keyword and f"{keyword}={value}" in table.columns:
            arguments.append(Argument(None, f"{keyword}={value}"))
        else:
            arguments.append(Argument(keyword, find_column(table, value, option)))
    return time_expression(table, arguments)


def with_real_names(recipe: Recipe, table: Table) -> Recipe:
    """Return the recipe with each column option spelled as the table spells it."""
    changes: dict[str, Any] = {}
    for option in COLUMN_OPTIONS:
        asked = getattr(recipe, option)
        if isinstance(asked, str):
            changes[option] = find_column(table, asked, option)
        elif asked:
            found = (name for each in asked for name in find_columns(table, each, option))
            changes[option] = tuple(dict.fromkeys(found))
    return replace(recipe, **changes)


def compared_columns(names: Sequence[str], ignored: Sequence[str]) -> list[str]:
    """What is left when ignored columns and a saved row index are taken out."""
    is_index = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__").fullmatch
    left_out = set(ignored)
    kept = [name for name in names if name not in left_out]
    if not kept:
        raise UsageError("--ignore leaves no column to compare. Use --duplicates spread instead.")
    return [name for name in kept if not is_index(name)] or kept
