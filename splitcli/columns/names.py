"""Finding the columns that options name, and checking the expressions among them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any
from unicodedata import normalize
lazy from difflib import SequenceMatcher

from splitcli.arrays.text import is_undecoded
from splitcli.columns.times import time_expression
from splitcli.errors import InputError, UsageError, listing, quote
from splitcli.expressions import Argument, Call, FieldPath, function_of, parse_call, parse_path
from splitcli.formats.base import Batch
from splitcli.formats.derived import BadCell, bad_expression
from splitcli.formats.nested import field_paths
from splitcli.formats.table import Table
from splitcli.options import flag
from splitcli.recipe import COLUMN_OPTIONS, Recipe

SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__")
_LISTED_ROWS = 200  # of each batch, in which to look for paths to suggest


def _folded(name: str) -> str:
    return normalize("NFKC", name).strip().casefold()


def find_columns(table: Table, asked: str, option: str) -> list[str]:
    """The column of that name in any case, or all that fit a pattern, or else an expression."""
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
    found = found or [name for name in names if fnmatchcase(_folded(name), _folded(asked))]
    if not found and (position := re.fullmatch(r"#(\d+)", asked)):
        found = names[max(0, int(position[1]) - 1) : int(position[1])]
    if found:
        return found
    if function_of(asked) or parse_path(asked, names):
        return [_checked_expression(table, asked, option)]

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


def _checked_expression(table: Table, asked: str, option: str) -> str:
    """Return an expression spelled with the real names of its columns, or raise what is wrong."""
    if option in ("ignore", "column"):
        raise UsageError(f"{flag(option)} takes whole columns, and {quote(asked)} is not one.")
    function = function_of(asked)
    if function is None:
        path = parse_path(asked, table.columns)
        assert path
        _require_field(table, asked, path, option)
        return asked
    call = parse_call(asked)
    if call is None or not call.fits_signature:
        raise bad_expression(asked, function, "is neither a column nor a valid expression")
    if function == "time":
        return _time_of(table, call, option)
    is_nested_either = any(
        function_of(name) == "either" and name not in table.columns for name in call.columns
    )
    if is_nested_either or (function == "either" and option != "group"):
        raise UsageError("either works only as a whole --group, as in: either(source,target)")
    columns = [Argument(None, find_column(table, name, option)) for name in call.columns]
    name = str(Call(function, (*columns, *call.arguments[len(columns) :])))
    if function not in ("both", "either"):  # which take any cell
        _require_good_cells(table, name)
    return name


def _require_field(table: Table, name: str, path: FieldPath, option: str) -> None:
    """Refuse a path that no row has. The whole table is read only if its first rows lack it."""
    look = partial(_paths_unless_found, name, path.column)
    if table.head is not None and look(table.head) is None:
        return
    by_batch = table.read([name], look)
    if not by_batch or None in by_batch:
        return
    paths = dict.fromkeys(each for found in by_batch for each in found or ())
    known = f"The fields of {quote(path.column)}: {listing(paths, 30)}."
    if not paths:
        known = f"{quote(path.column)} has no fields. The columns: {listing(table.columns, 30)}."
    raise UsageError(f"{flag(option)} {quote(name)} is in no row of {table.name}. {known}")


def _paths_unless_found(name: str, column: str, batch: Batch) -> list[str] | None:
    field, whole = batch.columns([name, column])
    return None if field.null_count < batch.rows else field_paths(column, whole[:_LISTED_ROWS])


def _require_good_cells(table: Table, name: str) -> None:
    """Compute a derived column once, to report its first bad cell with the line."""
    start = 0
    for rows, fault in table.read([name], partial(_first_bad_cell, name)):
        if fault:
            raise InputError(f"{table.locate(start + fault.row)}: {fault}")
        start += rows


def _first_bad_cell(name: str, batch: Batch) -> tuple[int, BadCell | None]:
    try:
        batch.columns([name])
    except BadCell as fault:
        return batch.rows, fault.with_traceback(None)  # which would keep the batch in memory
    return batch.rows, None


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
    left_out = set(ignored)
    kept = [name for name in names if name not in left_out]
    if not kept:
        raise UsageError("--ignore leaves no column to compare. Use --duplicates spread instead.")
    return [name for name in kept if not SAVED_INDEX.fullmatch(name)] or kept
