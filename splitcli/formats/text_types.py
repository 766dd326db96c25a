"""The type that holds a column of text with nothing lost: `007` is text, as is `1.10` by `1.1`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    joined_runs,
    keep,
    matches,
    offsets_of,
)
from splitcli.arrays.text import as_text

_BIG_INTEGER = pa.decimal128(19, 0)  # stands for an int64 that a float would round
_WHOLE = r"-?(0|[1-9]\d*)"
_SHORTEST = _WHOLE + r"(\.(0|\d*[1-9]))?([eE][-+]\d+)?"
_EXACT_CHARACTERS, _MOST_DECIMALS = 15, 40
_ANY_SPELLING = frozenset(range(_MOST_DECIMALS + 1))


class Fit(NamedTuple):
    """What would hold some cells of a column."""

    kind: pa.DataType
    # The spellings of a float that they all follow: a number of decimals, or 0 for the shortest.
    spellings: frozenset[int] = _ANY_SPELLING


def common_type(fits: Sequence[Fit]) -> pa.DataType | None:
    kinds = [kind for kind in dict.fromkeys(fit.kind for fit in fits) if kind != pa.null()]
    if not _ANY_SPELLING.intersection(*(fit.spellings for fit in fits)):
        return None
    if _BIG_INTEGER in kinds:
        return pa.int64() if set(kinds) <= {_BIG_INTEGER, pa.int64()} else None
    try:
        schemas = [pa.schema([("column", kind)]) for kind in kinds or [pa.string()]]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _all_are(*spellings: str) -> str:
    """For a column's cells joined by a byte that text never has: all are in one spelling."""
    return "|".join(rf"({cell})?(\xff({cell})?)*" for cell in spellings)


_FIXED = _all_are(*(rf"{_WHOLE}\.\d{{{decimals}}}" for decimals in range(1, _MOST_DECIMALS + 1)))


def _digits(numbers: pa.Array) -> pa.Array:
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"[eE].*|\D", ""), "0")


def _integer_type(long: pa.Array) -> pa.DataType:
    try:
        pc.cast(long, pa.int64())
    except pa.ArrowInvalid:
        return pa.string()
    return _BIG_INTEGER


def _float_type(risky: pa.Array) -> pa.DataType:
    same = pc.equal(_digits(risky), _digits(as_text(pc.cast(risky, pa.float64()))))
    return pa.string() if same.false_count else pa.float64()


def _exact_type(kind: pa.DataType, cells: pa.Array) -> pa.DataType:
    """Only a number that is long or has an exponent might not fit."""
    data, offsets = offsets_of(cells)
    is_risky, exponents = np.diff(offsets) > _EXACT_CHARACTERS, np.flatnonzero(data > ord("9"))
    is_risky[np.searchsorted(offsets, exponents, "right") - 1] = True
    if not is_risky.any():
        return kind
    return (_integer_type if kind == pa.int64() else _float_type)(keep(cells, is_risky))


def _decimals(cells: pa.Array) -> int:
    longest = int(np.diff(offsets_of(cells)[1]).argmax())
    return len(cells[longest].as_py().partition(".")[2])


def text_fits(columns: Sequence[pa.Array], are_numbers: bool = False) -> list[Fit]:
    """Empty cells fit every type. `are_numbers`: any spelling of a float will do, as in JSON."""
    if not columns:
        return []
    texts = [as_text(column) for column in columns]
    cells, lengths = pa.concat_arrays(texts).view(pa.binary()), np.array(list(map(len, texts)))
    # One match for a whole column costs far less than one for each cell, and stops at a misfit.
    joined = joined_runs(cells, lengths, b"\xff")
    is_empty, is_flag = matches(joined, r"\xff*"), matches(joined, _all_are("true|false"))
    is_whole = matches(joined, _all_are(r"0|-?[1-9]\d*"))
    is_shortest = is_whole | matches(joined, _all_are(_SHORTEST), among=~is_whole)
    is_fixed = matches(joined, _FIXED, among=~(is_whole | is_flag))

    def fit(at: int, cells: pa.Array) -> Fit:
        if is_empty[at] or is_flag[at]:
            return Fit(pa.null() if is_empty[at] else pa.bool_())
        spellings = {0} if is_shortest[at] else set()
        spellings |= {_decimals(cells)} if is_fixed[at] else set()
        if not (spellings or are_numbers):
            return Fit(pa.string())
        kind = _exact_type(pa.int64() if is_whole[at] else pa.float64(), cells)
        return Fit(kind) if are_numbers else Fit(kind, frozenset(spellings))

    return [fit(at, cells) for at, cells in enumerate(texts)]
