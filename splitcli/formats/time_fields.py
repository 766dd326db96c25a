"""Joining columns such as year, month and day into the text of one time.

The text is then read like any other time column, which is where a bad value is reported.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import encode, matches, scalar, take, to_arrow
from splitcli.arrays.text import MISSING, trimmed

DATE_FIELDS = ("date", "year", "quarter", "month", "week", "dayofyear", "day")
CLOCK_FIELDS = ("time", "hhmm", "hhmmss", "hour", "minute", "second")
TIME_FIELDS = (*DATE_FIELDS, *CLOCK_FIELDS)

_TWO_DIGITS = (r"^(\d)(\.\d+)?$", r"0\1\2")
# The substitutions that bring each field's cells to one spelling, in order.
_SUBSTITUTIONS = {
    "date": [(r"[ T]00:00(:00(\.0+)?)?(Z|[-+]\d\d:?\d\d)?$", "")],
    "year": [_TWO_DIGITS, (r"^(\d\d)$", r"'\1")],
    "quarter": [(r"(?i)^q(?:tr|uarter)? ?", "")],
    "month": [(r"(?i)^m(\d)", r"\1"), _TWO_DIGITS],
    "week": [(r"(?i)^w(?:k|eek)? ?", ""), _TWO_DIGITS],
    "hhmm": [(r"^(\d+)$", r"000\1"), (r"^0*(\d\d)(\d\d)$", r"\1:\2")],
    "hhmmss": [(r"^(\d+)$", r"00000\1"), (r"^0*(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")],
}


def join_time_fields(fields: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array:
    """Each row's time as a string such as `2023-01-31 09:00:00`, or null if a cell is missing.

    `fields` says which of `TIME_FIELDS` each of `columns` holds.
    """
    cells = {field: _spelled(field, column) for field, column in zip(fields, columns, strict=True)}
    layout = [*_date_layout(fields), *_clock_layout(fields)]
    chunks = [cells[chunk] if chunk in cells else scalar(chunk) for chunk in layout]
    return pc.binary_join_element_wise(*chunks, scalar(""))


def _spelled(field: str, column: pa.Array) -> pa.Array:
    codes, text = encode(trimmed(column))
    # A column with gaps holds whole numbers as floats.
    text = pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")
    for pattern, replacement in _SUBSTITUTIONS.get(field, [_TWO_DIGITS]):
        text = pc.replace_substring_regex(text, pattern, replacement)
    is_missing = to_arrow(matches(text, f"{MISSING}|NaT"))
    return take(pc.if_else(is_missing, pa.nulls(len(text), pa.string()), text), codes)


def _date_layout(fields: Sequence[str]) -> list[str]:
    """Fields and the text between them. A field that finer ones imply is left out."""
    if "date" in fields:
        return ["date"]
    if "year" not in fields:
        return ["day ", "day"] if "day" in fields else []
    if "month" in fields and "day" in fields:
        return ["year", "-", "month", "-", "day"]
    for field, mark in (("dayofyear", "-D"), ("week", "-W"), ("month", "-"), ("quarter", "-Q")):
        if field in fields:
            return ["year", mark, field]
    return ["year"]


def _clock_layout(fields: Sequence[str]) -> list[str]:
    for field in ("time", "hhmm", "hhmmss"):
        if field in fields:
            return [" ", field]
    if "hour" not in fields:
        return []
    minute, second = (field if field in fields else "00" for field in ("minute", "second"))
    return [" ", "hour", ":", minute, ":", second]
