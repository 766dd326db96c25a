"""The type that holds a column of text with nothing lost: `007` is text, as is `1.10` by `1.1`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from splitcli.arrays import kernels as pc
from splitcli.arrays.bridge import (
    keep,
    matches,
    offsets_of,
    running_total,
    scalar,
    to_arrow,
)
from splitcli.arrays.text import as_text

BIG_INTEGER = pa.decimal128(19, 0)  # stands for an int64 that a float would round
_WHOLE = r"-?(0|[1-9]\d*)"
_SHORTEST = _WHOLE + r"(\.(0|\d*[1-9]))?([eE][-+]\d+)?"
_EXACT_CHARACTERS, _MOST_DECIMALS = 15, 40


def _all_are(*spellings: str) -> str:
    """For a column's cells joined by a byte that text never has: all are in one spelling."""
    return "|".join(rf"({cell})?(\xff({cell})?)*" for cell in spellings)


# The first that fits a column counts.
_PATTERNS = (
    (pa.null(), r"\xff*"),
    (pa.bool_(), _all_are("true|false")),
    (pa.int64(), _all_are(r"0|-?[1-9]\d*")),
)
_FLOATS = _all_are(_SHORTEST, *(rf"{_WHOLE}\.\d{{{n}}}" for n in range(1, _MOST_DECIMALS + 1)))


def _digits(numbers: pa.Array) -> pa.Array:
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"[eE].*|\D", ""), "0")


def _integer_type(long: pa.Array) -> pa.DataType:
    try:
        pc.cast(long, pa.int64())
    except pa.ArrowInvalid:
        return pa.string()
    return BIG_INTEGER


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


def text_types(columns: Sequence[pa.Array], are_numbers: bool = False) -> list[pa.DataType]:
    """Empty cells fit every type. `are_numbers`: any spelling of a float will do, as in JSON."""
    if not columns:
        return []
    texts = [as_text(column) for column in columns]
    bounds = to_arrow(running_total(np.array([len(text) for text in texts])).astype(np.int32))
    lists = pa.ListArray.from_arrays(bounds, pa.concat_arrays(texts).view(pa.binary()))
    # One match for a whole column costs a fifth of one for each cell, and stops at a misfit.
    joined = pc.binary_join(lists, scalar(b"\xff"))
    kinds, undecided = [pa.string()] * len(texts), np.ones(len(texts), bool)
    for kind, pattern in (*_PATTERNS, (pa.float64(), "(?s).*" if are_numbers else _FLOATS)):
        fits = matches(joined, pattern, among=undecided)
        undecided &= ~fits
        for at in np.flatnonzero(fits).tolist():
            is_number = kind in (pa.int64(), pa.float64())
            kinds[at] = _exact_type(kind, texts[at]) if is_number else kind
    return kinds
