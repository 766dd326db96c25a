"""Derived columns: computed from stored ones during a scan, and never written.

A derived column's name is its expression, so it can stand wherever a column's name does. To add a
function, write it here and list it in `_FUNCTIONS` and in `expressions.SIGNATURES`. It takes the
call and an array of shape (rows,) for each column argument, and returns one such array. A row's
value must depend on that row alone, since batches are cut anywhere.
"""

import os
import re
import stat
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from hashlib import file_digest
from math import factorial, pi
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import encode, from_strings, matches, scalar, take, to_arrow, to_numpy
from splitcli.arrays.text import MISSING, as_text, trimmed
from splitcli.arrays.types import Floats, Mask
from splitcli.errors import InputError, UsageError, quote
from splitcli.expressions import SIGNATURES, Call, parse_call, parse_path
from splitcli.formats.nested import nested_field
from splitcli.formats.time_fields import TIME_FIELDS, join_time_fields

_METRES = {"km": 1000, "m": 1}
_POLE_TO_POLE_METRES = 20_003_931
_MOST_CELLS = 2**53  # along one side of a grid, so that floats count them exactly
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?"
_HASHING_THREADS = 4


class DerivedColumn(NamedTuple):
    """`compute` takes an array of shape (rows,) for each of `inputs`, and returns one more."""

    inputs: Sequence[str]
    compute: Callable[[Sequence[pa.Array]], pa.Array]


class BadCell(InputError):
    """A cell from which nothing can be derived. `row` is its position in the batch."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def derived_column(
    name: str, columns: Collection[str], folders: Sequence[str] = (".",)
) -> DerivedColumn | None:
    """What the name computes from the stored `columns`, if anything. A stored name wins.

    A relative path in a cell starts from one of `folders`.
    """
    if name in columns:
        return None
    call = parse_call(name)
    if call is None:
        path = parse_path(name, columns)
        if path is None:
            return None
        return DerivedColumn([path.column], lambda cells: nested_field(cells[0], path.steps))
    if not call.fits_signature:
        return None
    if call.function == "contents":
        return DerivedColumn(call.columns, partial(_contents, folders, call))
    return DerivedColumn(call.columns, partial(_FUNCTIONS[call.function], call))


def bad_expression(text: str, function: str, cause: str) -> UsageError:
    return UsageError(f"{quote(text)} {cause}. Write it like {SIGNATURES[function].example}")


def _require(is_good: Mask, text: pa.Array, column: str, cause: str) -> None:
    if not is_good.all():
        row = int(is_good.argmin())
        raise BadCell(f"{quote(text[row].as_py())} in {quote(column)} {cause}", row)


def _null_where(is_null: Mask, text: pa.Array) -> pa.Array:
    return pc.if_else(to_arrow(is_null), pa.nulls(len(text), pa.string()), text)


def _time(call: Call, columns: Sequence[pa.Array]) -> pa.Array:
    fields = [argument.keyword or argument.value.lower() for argument in call.arguments]
    if not set(fields) <= set(TIME_FIELDS):
        raise bad_expression(str(call), "time", "names a field that a time does not have")
    return join_time_fields(fields, columns)


def _both(_: Call, columns: Sequence[pa.Array]) -> pa.Array:
    """The cells joined by `|`, with any `|` in them escaped. Null if all of them are empty."""
    texts = []
    for column in columns:
        codes, text = encode(trimmed(column))
        # A column with gaps holds whole numbers as floats, and NaN in the gaps.
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0+$|^(?:nan|NaN)$", r"\1")
        texts.append(take(pc.replace_substring_regex(text, r"[|\\]", r"\\\0"), codes))
    combined = pc.binary_join_element_wise(*texts, scalar("|"))
    return _null_where(to_numpy(pc.binary_length(combined)) < len(columns), combined)


def _match(call: Call, columns: Sequence[pa.Array]) -> pa.Array:
    """The first capture of an RE2 pattern's first match in each cell."""
    text = trimmed(columns[0])
    codes, distinct = encode(text)
    whole_cell = rf"\A(?s:.*?)(?:{call.setting})(?s:.*)\z"
    try:
        is_found = to_numpy(pc.match_substring_regex(distinct, call.setting))
    except pa.ArrowInvalid as error:
        raise bad_expression(str(call), "match", f"has a bad pattern ({error})") from None
    try:
        captures = pc.replace_substring_regex(distinct, whole_cell, r"\1")
    except pa.ArrowInvalid:
        cause = "needs parentheses around the part of the pattern to keep"
        raise bad_expression(str(call), "match", cause) from None
    _require(is_found[codes], text, call.columns[0], f"does not match {quote(call.setting)}.")
    return take(captures, codes)


def _contents(folders: Sequence[str], call: Call, columns: Sequence[pa.Array]) -> pa.Array:
    """The first 128 bits of the SHA-256 of the file that each cell names, in hexadecimal."""
    codes, distinct = encode(trimmed(columns[0]))
    paths = distinct.to_pylist()
    digests: list[str] = []
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        try:
            for digest in pool.map(partial(_hash_file, folders), paths):
                digests.append(digest)
        except (OSError, ValueError) as error:
            pool.shutdown(cancel_futures=True)
            cause = getattr(error, "strerror", None) or error
            raise BadCell(
                f"{quote(paths[len(digests)])} in {quote(call.columns[0])} can't be read: {cause}. "
                f"Relative paths start from {' or '.join(map(os.path.abspath, folders[:3]))}.",
                int((codes == len(digests)).argmax()),
            ) from None
    return take(from_strings(digests), codes)


def _hash_file(folders: Sequence[str], cell: str) -> str:
    paths = list({os.path.abspath(os.path.join(folder, cell)) for folder in folders})
    existing = list(filter(os.path.exists, paths)) if len(paths) > 1 else paths
    if len(existing) > 1:
        raise ValueError("several of the inputs' folders have such a file")
    path = (existing or paths)[0]
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a file")
    return _digest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1 << 20)
def _digest(path: str, version: tuple[int, ...]) -> str:
    """Cached for each `version` of a file, since a command scans a table several times."""
    with open(path, "rb") as file:
        return file_digest(file, "sha256").hexdigest()[:32]


def _grid(call: Call, columns: Sequence[pa.Array]) -> pa.Array:
    """Each point's cell as `row:column`, or null if a coordinate is missing."""
    found = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?(km|m)?", call.setting.lower())
    if found is None or not float(found[1]):
        raise bad_expression(str(call), "grid", "needs a size above 0: in km, in m or a number")
    size, unit = float(found[1]), found[2]
    if unit:
        latitude = _coordinates(columns[0], call.columns[0], 90, "a latitude, from -90 to 90")
        longitude = _coordinates(columns[1], call.columns[1], 360, "a longitude in degrees")
        cells = _earth_cells(latitude, longitude, size * _METRES[unit])
    else:
        cells = []
        for column, name in zip(columns, call.columns, strict=True):
            text = trimmed(column)
            cause = "is ambiguous: its comma could be for decimals or for thousands."
            _require(~matches(text, r"[-+]?[1-9]\d{0,2},\d{3}"), text, name, cause)
            values = _coordinates(text, name, size * _MOST_CELLS, "a coordinate")
            cells.append(np.floor(np.round(values / size, 9)))  # 0.3 / 0.1 is just below 3
    texts = [as_text(to_arrow(np.nan_to_num(side).astype(np.int64))) for side in cells]
    names = pc.binary_join_element_wise(*texts, scalar(":"))
    return _null_where(np.isnan(cells[0] + cells[1]), names)


def _coordinates(column: pa.Array, name: str, limit: float, meaning: str) -> Floats:
    """Parse through text, so that a float32 falls in the same cell as it does in a CSV."""
    text = trimmed(column)
    is_number = matches(text, _NUMBER)
    digits = _null_where(~is_number, pc.replace_substring(text, ",", "."))
    values = np.where(is_number, to_numpy(pc.cast(digits, pa.float64())), np.nan)
    is_missing = matches(text, MISSING, among=~is_number)
    _require(is_missing | (np.abs(values) <= limit), text, name, f"is not {meaning}.")
    return values


def _earth_cells(latitude: Floats, longitude: Floats, metres: float) -> list[Floats]:
    """Cut the Earth into bands of latitude, and each band into about square cells.

    A cell is centred on each pole, and one in each band on the date line.
    """
    bands = max(1, round(min(_POLE_TO_POLE_METRES / metres, _MOST_CELLS / 2)))
    band = np.floor((latitude + 90) / 180 * bands + 0.5)
    cells_in_band = np.maximum(1, np.round(2 * bands * _cosine((band / bands - 0.5) * pi)))
    turn = (longitude + 180) % 360 / 360
    return [band, np.floor(turn * cells_in_band + 0.5) % cells_in_band]


def _cosine(radians: Floats) -> Floats:
    """A Taylor series for angles up to pi / 2, since `np.cos` differs between machines."""
    total = np.zeros(len(radians))
    for power in range(20, -1, -2):
        total = 1 / factorial(power) - total * radians * radians
    return total


# `either` links columns in `columns.keys`. Its value here is only shown in messages.
_FUNCTIONS = {"both": _both, "either": _both, "match": _match, "grid": _grid, "time": _time}
