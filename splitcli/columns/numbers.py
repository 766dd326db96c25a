"""Numbers as people write them: with decimal commas, thousands marks or a currency sign."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import (
    keep,
    map_columns,
    matches,
    offsets_of,
    present,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.sorting import distinct
from splitcli.arrays.text import are_missing, is_ascii, plain, trimmed
from splitcli.arrays.types import Array, Floats, Mask, RowIds
from splitcli.errors import InputError, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import Table

_GROUPS = r"[1-9]\d{{0,2}}(?:(?:{mark}\d{{3}})+|(?:{mark}\d\d)+{mark}\d{{3}})"
_SPELLINGS = {
    point: rf"[-+]?(?:(?:\d+|{_GROUPS.format(mark=marks)})(?:[{point}]\d*)?|[{point}]\d+)"
    r"(?:[eE][-+]?\d+)?|(?i:[-+]?inf(?:inity)?)"
    for point, marks in ((".", "[, ']"), (",", "[. ']"))
}
_TIDYING = (
    ("[\u2212\u2013]", "-"),
    ("\u2019", "'"),
    (r"^([-(]?)[$€£¥] ?(.*\d)|(\d) ?[%$€£]$", r"\1\2\3"),
    (r"^\((.*\d)\)$|^(\d[\d.,]*)-$", r"-\1\2"),
)
_MOST_VALUES = 20_000_000  # held at once
MOST_NUMERIC_CLASSES = 20  # so few values are classes, whose order does not matter


class Numbers(NamedTuple):
    """Parsed cells. Each array has shape (cells,)."""

    values: Array  # int64 when all are whole, so that large ones stay apart; else float64
    missing: Mask
    unread: Mask  # neither a number nor missing
    decimal: str = "."

    def floats(self) -> Floats:
        return np.where(self.missing | self.unread, np.nan, self.values)


def suit_statistics(values: Floats) -> Mask:
    """Flag the floats whose squares can be summed. Maps write -1.797e308 where they lack data."""
    return np.asarray(np.abs(values) < 1e150)


def _from_typed(array: pa.Array) -> Numbers:
    values = to_numpy(array)
    missing = ~present(array) | (values != values)
    wide = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    return Numbers(np.where(missing, 0, wide), missing, np.zeros(len(array), bool))


def _from_plain_text(text: pa.Array, as_floats: bool) -> Numbers:
    """Parse text that Arrow can cast. Raises `pa.ArrowInvalid` for any other."""
    numbers = _from_typed(pc.cast(text, pa.float64()))
    if not as_floats and np.abs(numbers.values).max(initial=0) >= 2**53:
        try:
            return _from_typed(text.cast(pa.int64()))
        except pa.ArrowInvalid:
            if matches(text, r"[-+]?\d+").all():  # too long for any number type, so they are ids
                return numbers._replace(unread=np.ones(len(text), bool))
    return numbers


def _from_marked_text(
    text: pa.Array, fits: Mask, missing: Mask, point: str, as_floats: bool
) -> Numbers:
    """Parse the cells in `fits`, whose decimal mark is `point`, dropping thousands marks."""
    if not fits.any():
        return Numbers(np.zeros(len(text)), missing, ~missing, point)
    digits = pc.replace_substring_regex(keep(text, fits), "[, ']" if point == "." else "[. ']", "")
    read = _from_plain_text(pc.replace_substring(digits, point, "."), as_floats)
    values, unread = np.zeros(len(text), read.values.dtype), ~fits & ~missing
    values[fits], unread[fits] = read.values, read.unread
    return Numbers(values, missing, unread, point)


def read_numbers(
    array: pa.Array, decimal: str | None = None, column: str | None = None, as_floats: bool = False
) -> Numbers:
    """Parse cells as numbers, with the given decimal mark or else the one that fits most cells.

    With `column`, the name for messages, it is an error if both marks fit but sort differently.
    With `decimal` and `as_floats`, no cell bears on how another is read.
    """
    array = plain(array)
    if pa.types.is_float64(array.type) or (
        pa.types.is_integer(array.type) and array.type != "uint64"
    ):
        return _from_typed(array)
    text = trimmed(array)
    if decimal == "." or (not decimal and not matches(text[:200], r"-?\d{1,3}(\.\d{3})?").all()):
        filled = np.diff(offsets_of(text)[1]) > 0
        cells = text
        if not filled.all():
            cells = pc.if_else(to_arrow(filled), text, pa.nulls(len(text), "utf8"))
        try:
            if len(cells) > 64:
                pc.cast(cells[:64], pa.float64())  # failing is slow on many values
            return _from_plain_text(cells, as_floats)
        except pa.ArrowInvalid:
            pass
    missing = are_missing(text)
    digit = r"\d" if is_ascii(text) else r"\pN"  # which is slow to compile
    if not pc.match_substring_regex(text, rf"{digit}|(?i:^[-+]?inf)").true_count:
        return Numbers(np.zeros(len(text)), missing, ~missing)
    text = text if is_ascii(text) else pc.utf8_normalize(text, "NFKC")
    if pc.match_substring_regex(text, r"[^-+\w., ']|\d-$").true_count:
        for pattern, replacement in _TIDYING:
            text = pc.replace_substring_regex(text, pattern, replacement)
    fits = {point: matches(text, _SPELLINGS[point]) for point in decimal or ".,"}
    best = max(fit.sum() for fit in fits.values())
    candidates = [
        _from_marked_text(text, fit, missing, p, as_floats)
        for p, fit in fits.items()
        if fit.sum() == best
    ]
    if column and len(candidates) == 2:
        _refuse_ambiguous_mark(text, column, *candidates)
    return candidates[0]


def _refuse_ambiguous_mark(text: pa.Array, column: str, point: Numbers, comma: Numbers) -> None:
    read = ~point.missing & ~point.unread
    in_order = comma.values[read][np.argsort(point.values[read], kind="stable")]
    if (np.diff(in_order) < 0).any() and len(distinct(in_order)) > MOST_NUMERIC_CLASSES:
        example = text[int((point.values != comma.values).argmax())].as_py()
        raise InputError(
            f"Column {quote(column)} is ambiguous: in {quote(example)} the mark could be for "
            "decimals or for thousands. Give the decimal mark: --decimal . or --decimal ,"
        )


def read_floats(columns: Sequence[pa.Array], decimals: Sequence[str]) -> tuple[Floats, Mask]:
    """Return floats of shape (columns, rows), NaN for no number, and a mask of unread cells."""

    def read(cells: pa.Array, at: int) -> Array:
        numbers = read_numbers(cells, decimals[at], as_floats=True)
        return np.array([numbers.floats(), numbers.unread]).T

    floats, unread = np.stack([both.T for both in map_columns(read, columns, decimals)], axis=1)
    return floats, unread != 0


def _float_columns(decimals: Mapping[str, str], batch: Batch) -> Floats:
    return read_floats(batch.columns(list(decimals)), list(decimals.values()))[0].copy()


def float_blocks(
    table: Table, decimals: Mapping[str, str], rows: RowIds | None = None
) -> Iterator[tuple[list[str], Floats]]:
    """Yield a few columns at a time: their names, and floats of shape (columns, rows).

    `decimals` names the columns, each with its decimal mark.
    """
    columns = list(decimals)
    at_once = max(1, _MOST_VALUES // (table.rows if rows is None else len(rows)))
    for start in range(0, len(columns), at_once):
        names = columns[start : start + at_once]
        read = partial(_float_columns, {name: decimals[name] for name in names})
        yield names, np.concatenate(table.read(names, read, rows), axis=1)


def spell(number: float) -> str:
    return str(int(number)) if abs(number) < 2**63 and number == int(number) else repr(number)
